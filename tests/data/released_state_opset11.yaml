baseline_latency_ms: 1.0
current_profile_pattern_schemes_signature: null
config:
  verbose: false
  performance_threshold: 1.005
  default_q_scale: 0.1
  default_q_zero_point: 0
  default_quant_type: int8
  default_dq_dtype: float32
  top_percent_to_mutate: 0.1
  maximum_sequence_region_size: 10
  minimum_topdown_search_size: 10
  minimum_schemes_to_mutate: 10
  maximum_mutations: 3
  maximum_generation_attempts: 100
  pattern_cache_minimum_distance: 4
  pattern_cache_max_entries_per_pattern: 32
patterns:
- pattern_signature: "Conv[pads=1x1x1x1]->Relu->Resize[mode=nearest]->Conv"
  pattern_size: 4
  schemes:
  - latency_ms: 1.0
    error: false
    profile_timestamp: null
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "bbc8b4bcd421545578938a9a5f7cfe3a"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b66e6d916c91ca9420ece5a422f369a4"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "c537ac84241598651ebc27df8feb0df5"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "659213963a0c7927ed7202e7ffd7fc41"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "7c3ae21cd999ce9052e5c5f184a50100"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "a947fd77a7a2a8e1c12c0aea8c62a623"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "7231d0d50aa61fe4329d2b0b6ba1a4c5"
- pattern_signature: "Flatten[axis=2]->Softmax[axis=-1]->Reshape"
  pattern_size: 3
  schemes:
  - latency_ms: 1.0
    error: false
    profile_timestamp: null
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 1.0
    error: false
    profile_timestamp: "2026-12-26T09:49:58+00:00"
    nodes_insertion_points:
    - {node_index: 1, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "2e533699e3079e28c7666f031dba9c62"
qfuse:
  version: 1
  fingerprint: "0973371406232373-1f38647bc076cb9a"
  trials:
  - {key: "6e4d81f921574d6f", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "e82b31be25e12134", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "2e9fe26936867dd3", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "48d0eaddd80a80d7", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "2ad12fde40898c9f", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "31337574b2e2e8bb", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "2c7568183cb9d268", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "6552cea437bf5a0c", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "dfa7c70e180bd4aa", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "805e48b0eb9f7b7b", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
  - {key: "039959c2512c96d1", verdict: not_faster, latency_ms: 1.0, rival_ms: 1.0, timestamp: "2026-12-26T09:49:58+00:00"}
