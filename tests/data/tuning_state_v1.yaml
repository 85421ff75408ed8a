baseline_latency_ms: 0.05556399999998973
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
- pattern_signature: "Conv[auto_pad=SAME_UPPER,dilations=1x1,group=1,kernel_shape=5x5,strides=1x1]->Relu->MaxPool[auto_pad=NOTSET,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]->Conv[auto_pad=SAME_UPPER,dilations=1x1,group=1,kernel_shape=5x5,strides=1x1]->Relu->MaxPool[auto_pad=NOTSET,kernel_shape=3x3,pads=0x0x0x0,strides=3x3]->Reshape->Gemm"
  pattern_size: 8
  schemes:
  - latency_ms: 0.05870445306249421
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 0.11234397695442382
    error: false
    profile_timestamp: "2026-12-25T13:10:28+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 0}
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "5a60d5d0501aeec7533b38904e403363"
  - latency_ms: 0.11672853938278699
    error: false
    profile_timestamp: "2026-12-25T13:10:28+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b66e6d916c91ca9420ece5a422f369a4"
  - latency_ms: 0.05870445306249421
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "c537ac84241598651ebc27df8feb0df5"
  - latency_ms: 0.08339167411357569
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "659213963a0c7927ed7202e7ffd7fc41"
  - latency_ms: 0.05870445306249421
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 5, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "4186a73ad712d059d419d9502486160f"
  - latency_ms: 0.06764835232930555
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "ae7cf114b017720685b3ffcdcb601230"
  - latency_ms: 0.06764835232930555
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    - {node_index: 5, input_index: 0}
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b3c4d8c7dc0a26bd10a40be066d721ff"
  - latency_ms: 0.05870445306249421
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    - {node_index: 5, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "6dbdb5a7943169c88fff158291b832c7"
  - latency_ms: 0.06764835232930555
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 5, input_index: 0}
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "0e97b4d35e9f3ae7d2fe2e5c368abf7d"
  - latency_ms: 0.11150650924177262
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "d0443e61b1b6a9be8ec72aa1190d8acf"
qfuse:
  version: 1
  fingerprint: "53f1a07d32c80d6d-774a3c60d2a18811"
  trials:
  - {key: "6e4d81f921574d6f", verdict: not_faster, latency_ms: 0.05556399999998973, rival_ms: 0.05556399999998973, timestamp: "2026-12-25T13:10:28+00:00"}
  - {key: "9009189c73ed6abf", verdict: not_faster, latency_ms: 0.11066379113540208, rival_ms: 0.05473299999999881, timestamp: "2026-12-25T13:10:28+00:00"}
  - {key: "2bd9a7605b68e42a", verdict: not_faster, latency_ms: 0.1108407667676161, rival_ms: 0.05402150000001882, timestamp: "2026-12-25T13:10:28+00:00"}
  - {key: "222638250e29fe36", verdict: not_faster, latency_ms: 0.06602614434245566, rival_ms: 0.056781499999999596, timestamp: "2026-12-25T13:10:28+00:00"}
  - {key: "1b6b7df04884161e", verdict: not_faster, latency_ms: 0.11806569501083787, rival_ms: 0.05620049999998855, timestamp: "2026-12-25T13:10:28+00:00"}
  - {key: "a2250583c3ba4e1a", verdict: faster, latency_ms: 0.07154068835213953, rival_ms: 0.11880799999994451, timestamp: "2026-12-25T13:10:29+00:00"}
  - {key: "bcdd105cd8480a4c", verdict: faster, latency_ms: 0.05938145613408548, rival_ms: 0.0684284999999818, timestamp: "2026-12-25T13:10:29+00:00"}
  - {key: "37a9b8ebc57cdc71", verdict: not_faster, latency_ms: 0.09700788179115309, rival_ms: 0.06463650000000598, timestamp: "2026-12-25T13:10:29+00:00"}
  - {key: "4ba272a1080b90b7", verdict: not_faster, latency_ms: 0.11950867261389997, rival_ms: 0.0595515000000546, timestamp: "2026-12-25T13:10:29+00:00"}
