baseline_latency_ms: 921.0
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
- pattern_signature: "Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu->MaxPool[ceil_mode=0,dilations=1x1,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]"
  pattern_size: 4
  schemes:
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b66e6d916c91ca9420ece5a422f369a4"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs:
    - {region_index: null, node_index: 3, output_index: 0}
    hash: "00c9c30cbcc61c58e6c6d84b95a65822"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "7231d0d50aa61fe4329d2b0b6ba1a4c5"
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs:
    - {region_index: null, node_index: 3, output_index: 0}
    hash: "5728ba9c19673819211dc765f916d009"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs:
    - {region_index: null, node_index: 3, output_index: 0}
    hash: "d41ba1eb5483b722370441dabdce39d4"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 3, input_index: 0}
    child_region_inputs: []
    region_outputs:
    - {region_index: null, node_index: 3, output_index: 0}
    hash: "54438c944ff9b960db985716074e51ff"
- pattern_signature: "Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Add<external:MaxPool,internal:BatchNormalization>->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu"
  pattern_size: 10
  schemes:
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 1}
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "ff6d3f7359165d8ed01f4417630d97e1"
  - latency_ms: 251.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 0}
    - {node_index: 5, input_index: 1}
    - {node_index: 6, input_index: 0}
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs:
    - {region_index: null, node_index: 9, output_index: 0}
    hash: "da291683e849ac1c1c403863dc43df82"
  - latency_ms: 919.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
- pattern_signature: "MaxPool[ceil_mode=0,dilations=1x1,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]"
  pattern_size: 1
  schemes:
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs:
    - {region_index: null, node_index: 0, output_index: 0}
    hash: "180ab7dbad3cea8249a34582287d5ca1"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b66e6d916c91ca9420ece5a422f369a4"
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs:
    - {region_index: null, node_index: 0, output_index: 0}
    hash: "30e0f86bf5cfffc5577917d4a98acd5d"
- pattern_signature: "GlobalAveragePool->Flatten[axis=1]->Gemm[alpha=1,beta=1,transB=1]"
  pattern_size: 3
  schemes:
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "a947fd77a7a2a8e1c12c0aea8c62a623"
  - latency_ms: 250.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "c537ac84241598651ebc27df8feb0df5"
  - latency_ms: 251.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b66e6d916c91ca9420ece5a422f369a4"
- pattern_signature: "COMPOSITE(MaxPool[ceil_mode=0,dilations=1x1,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]+Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Add<external:MaxPool,internal:BatchNormalization>->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu)"
  pattern_size: 11
  schemes:
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 1, input_index: 0}
    region_outputs: []
    hash: "b110e817af996386ec04407ffe1120ec"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 0, input_index: 0}
    - {region_index: 1, input_index: 0}
    region_outputs:
    - {region_index: 0, node_index: null, output_index: 0}
    hash: "16b9b64f89f3b0da51cda07bd1fa4367"
  - latency_ms: 275.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 249.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 0, input_index: 0}
    - {region_index: 1, input_index: 0}
    region_outputs: []
    hash: "4d4b61935fc579c505941e7f8aae9978"
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 1, input_index: 0}
    region_outputs:
    - {region_index: 0, node_index: null, output_index: 0}
    hash: "ac064832e7e202d0f7380378cc1f1c66"
  - latency_ms: 275.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs:
    - {region_index: 0, node_index: null, output_index: 0}
    hash: "605f80749c264f5757088fb89edc4d93"
  - latency_ms: 276.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 0, input_index: 0}
    region_outputs: []
    hash: "d5aa0593bc60bd6db67e1e34cbc946ce"
- pattern_signature: "COMPOSITE(GlobalAveragePool->Flatten[axis=1]->Gemm[alpha=1,beta=1,transB=1]+Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Add<external:MaxPool,internal:BatchNormalization>->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu)"
  pattern_size: 13
  schemes:
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 0, input_index: 0}
    - {region_index: 1, input_index: 0}
    region_outputs: []
    hash: "4d4b61935fc579c505941e7f8aae9978"
  - latency_ms: 420.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 248.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 1, input_index: 0}
    region_outputs: []
    hash: "b110e817af996386ec04407ffe1120ec"
  - latency_ms: 420.0
    error: false
    profile_timestamp: "2026-12-26T09:33:08+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 0, input_index: 0}
    region_outputs: []
    hash: "d5aa0593bc60bd6db67e1e34cbc946ce"
qfuse:
  version: 1
  fingerprint: "b557d6dbb9407753-1f38647bc076cb9a"
  trials:
  - {key: "6e4d81f921574d6f", verdict: not_faster, latency_ms: 921.0, rival_ms: 921.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "d8dfcaac89681545", verdict: faster, latency_ms: 251.0, rival_ms: 921.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "fe2fd2886e48a116", verdict: not_faster, latency_ms: 922.0, rival_ms: 251.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "241a2e9879951d5c", verdict: not_faster, latency_ms: 251.0, rival_ms: 251.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "55ffe507deec6fbd", verdict: not_faster, latency_ms: 251.0, rival_ms: 251.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "2c948dedc5d8fd4a", verdict: not_faster, latency_ms: 252.0, rival_ms: 251.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "2e063272a2e80d47", verdict: faster, latency_ms: 248.0, rival_ms: 251.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "ce7fc7147c6edd6a", verdict: not_faster, latency_ms: 248.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "bc79bb3a45d9cca6", verdict: not_faster, latency_ms: 249.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "ed9a6b731e62f893", verdict: not_faster, latency_ms: 303.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "46f89c0c81b1930e", verdict: not_faster, latency_ms: 456.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "eb084c4eaa8ab503", verdict: not_faster, latency_ms: 456.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "0a1a58d60ddd315d", verdict: not_faster, latency_ms: 249.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "019e602c3bd34943", verdict: not_faster, latency_ms: 249.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "fa7f60460067b898", verdict: not_faster, latency_ms: 251.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "c83f3d5ef13299c3", verdict: not_faster, latency_ms: 919.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "912592ee81a6867c", verdict: not_faster, latency_ms: 249.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "682c3518e1ed34ab", verdict: not_faster, latency_ms: 250.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "855ce54f85adc146", verdict: not_faster, latency_ms: 275.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "f9b70068751d9468", verdict: not_faster, latency_ms: 276.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "c6ff5ef7f864a20a", verdict: not_faster, latency_ms: 420.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "3154d9e9880adad5", verdict: not_faster, latency_ms: 420.0, rival_ms: 248.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "600f3f95d34d1c3c", verdict: faster, latency_ms: 248.0, rival_ms: 251.0, timestamp: "2026-12-26T09:33:08+00:00"}
  - {key: "84c2ee15ed493425", verdict: faster, latency_ms: 248.0, rival_ms: 921.0, timestamp: "2026-12-26T09:33:08+00:00"}
