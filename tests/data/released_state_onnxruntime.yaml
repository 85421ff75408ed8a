baseline_latency_ms: 0.20092900000000213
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
- pattern_signature: "Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Relu->MaxPool[ceil_mode=0,dilations=1x1,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]"
  pattern_size: 3
  schemes:
  - latency_ms: 0.10953604238972636
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "a947fd77a7a2a8e1c12c0aea8c62a623"
  - latency_ms: 0.12601256633703362
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 0.12601256633703362
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "c537ac84241598651ebc27df8feb0df5"
  - latency_ms: 0.12036764270066955
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b66e6d916c91ca9420ece5a422f369a4"
- pattern_signature: "Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Add<external:MaxPool,internal:Conv>->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Relu->MaxPool[ceil_mode=0,dilations=1x1,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]"
  pattern_size: 8
  schemes:
  - latency_ms: 0.10953604238972636
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 0}
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "5a60d5d0501aeec7533b38904e403363"
  - latency_ms: 0.2076473197641634
    error: false
    profile_timestamp: "2026-12-26T09:27:15+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 0.1260539961394607
    error: false
    profile_timestamp: "2026-12-26T09:27:15+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 0}
    - {node_index: 7, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "2fd6d39bda396fc309908d7f391f25fa"
- pattern_signature: "Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Add<external:MaxPool,internal:Conv>->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Relu"
  pattern_size: 7
  schemes:
  - latency_ms: 0.10953604238972636
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "d0443e61b1b6a9be8ec72aa1190d8acf"
  - latency_ms: 0.20414149425773886
    error: false
    profile_timestamp: "2026-12-26T09:27:15+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 0.14317295937238794
    error: false
    profile_timestamp: "2026-12-26T09:27:15+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    - {node_index: 3, input_index: 0}
    - {node_index: 5, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "5353288ac06ab8bd939197cef2a744e9"
- pattern_signature: "GlobalAveragePool->Flatten[axis=1]->Gemm[alpha=1,beta=1,transB=1]"
  pattern_size: 3
  schemes:
  - latency_ms: 0.10953604238972636
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "a947fd77a7a2a8e1c12c0aea8c62a623"
  - latency_ms: 0.11143989936951638
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 0.11176896840231214
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 2, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "c537ac84241598651ebc27df8feb0df5"
  - latency_ms: 0.11143989936951638
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points:
    - {node_index: 0, input_index: 0}
    child_region_inputs: []
    region_outputs: []
    hash: "b66e6d916c91ca9420ece5a422f369a4"
- pattern_signature: "COMPOSITE(GlobalAveragePool->Flatten[axis=1]->Gemm[alpha=1,beta=1,transB=1]+Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Add<external:MaxPool,internal:Conv>->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->Relu)"
  pattern_size: 10
  schemes:
  - latency_ms: 0.10953604238972636
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 0, input_index: 0}
    - {region_index: 1, input_index: 0}
    region_outputs: []
    hash: "4d4b61935fc579c505941e7f8aae9978"
  - latency_ms: 0.1432416761759962
    error: false
    profile_timestamp: "2026-12-26T09:27:15+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
  - latency_ms: 0.11176896840231214
    error: false
    profile_timestamp: "2026-12-26T09:27:14+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 1, input_index: 0}
    region_outputs: []
    hash: "b110e817af996386ec04407ffe1120ec"
  - latency_ms: 0.14564426649399442
    error: false
    profile_timestamp: "2026-12-26T09:27:15+00:00"
    nodes_insertion_points: []
    child_region_inputs:
    - {region_index: 0, input_index: 0}
    region_outputs: []
    hash: "d5aa0593bc60bd6db67e1e34cbc946ce"
qfuse:
  version: 1
  fingerprint: "baf7041b2537d4db-7f12c4668d9ed31c"
  trials:
  - {key: "6e4d81f921574d6f", verdict: not_faster, latency_ms: 0.20092900000000213, rival_ms: 0.20092900000000213, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "7daa88a6be125320", verdict: faster, latency_ms: 0.13893914489026865, rival_ms: 0.25486499999999523, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "42905b74f8e03ca6", verdict: not_faster, latency_ms: 0.21068494280950031, rival_ms: 0.1199890000000039, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "81443d938d375d1b", verdict: not_faster, latency_ms: 0.14576820494521878, rival_ms: 0.13808599999998705, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "f6b79fb421d748df", verdict: not_faster, latency_ms: 0.10492950885209554, rival_ms: 0.08725050000001033, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "d94b79fd3138abc9", verdict: not_faster, latency_ms: 0.08724856843133039, rival_ms: 0.08575800000005529, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "c0651f620101fd19", verdict: not_faster, latency_ms: 0.0854516574650459, rival_ms: 0.08374449999996614, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "5f789e9f35633bbd", verdict: not_faster, latency_ms: 0.09604232419620856, rival_ms: 0.0834844999999973, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "284c729707300149", verdict: not_faster, latency_ms: 0.08793159907383723, rival_ms: 0.08670949999998356, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "cc2f2df0a168a9e8", verdict: not_faster, latency_ms: 0.11703257123273018, rival_ms: 0.08667450000001509, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "1c010d4110878ce4", verdict: not_faster, latency_ms: 0.09481629476651614, rival_ms: 0.08628399999997782, timestamp: "2026-12-26T09:27:14+00:00"}
  - {key: "e1b17658609cc7f3", verdict: not_faster, latency_ms: 0.22941838972170675, rival_ms: 0.12102050000009967, timestamp: "2026-12-26T09:27:15+00:00"}
  - {key: "0a17c1ddf46abf48", verdict: not_faster, latency_ms: 0.1419907908607574, rival_ms: 0.12338450000004286, timestamp: "2026-12-26T09:27:15+00:00"}
  - {key: "81388be9b56e53ee", verdict: not_faster, latency_ms: 0.2198420922284911, rival_ms: 0.11796049999998104, timestamp: "2026-12-26T09:27:15+00:00"}
  - {key: "03b8f4ff2c3f92b0", verdict: not_faster, latency_ms: 0.15825666922762094, rival_ms: 0.12107600000001639, timestamp: "2026-12-26T09:27:15+00:00"}
  - {key: "2ee5feffd5cd019d", verdict: not_faster, latency_ms: 0.16011961499179542, rival_ms: 0.12244249999992007, timestamp: "2026-12-26T09:27:15+00:00"}
  - {key: "42d636f9dad74031", verdict: not_faster, latency_ms: 0.16018855347464192, rival_ms: 0.12047450000011395, timestamp: "2026-12-26T09:27:15+00:00"}
