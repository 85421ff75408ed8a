baseline_latency_ms: 2.0
current_profile_pattern_schemes_signature: null
config:
  verbose: false
  performance_threshold: 1.02
  default_q_scale: 0.1
  default_q_zero_point: 0
  default_quant_type: int8
  default_dq_dtype: float32
  maximum_sequence_region_size: 10
  minimum_topdown_search_size: 10
  top_percent_to_mutate: 0.1
  minimum_schemes_to_mutate: 10
  maximum_mutations: 3
  maximum_generation_attempts: 100
  pattern_cache_minimum_distance: 4
  pattern_cache_max_entries_per_pattern: 32
patterns:
- pattern_signature: Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu->MaxPool[ceil_mode=0,dilations=1x1,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]
  pattern_size: 4
  schemes:
  - latency_ms: 1.7
    error: false
    profile_timestamp: '2026-12-25T13:07:17.563179+00:00'
    nodes_insertion_points:
    - node_index: 3
      input_index: 0
    child_region_inputs: []
    region_outputs:
    - region_index: null
      node_index: 3
      output_index: 0
    hash: 54438c944ff9b960db985716074e51ff
  - latency_ms: 1.7999999999999998
    error: false
    profile_timestamp: '2026-12-25T13:07:17.562610+00:00'
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs:
    - region_index: null
      node_index: 3
      output_index: 0
    hash: d41ba1eb5483b722370441dabdce39d4
  - latency_ms: 1.9
    error: false
    profile_timestamp: '2026-12-25T13:07:17.561985+00:00'
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: 735cc3cc897328fe2f9937a0441db2ec
- pattern_signature: Add<external:BatchNormalization,external:MaxPool>->Relu->Conv[dilations=1x1,group=1,kernel_shape=3x3,pads=1x1x1x1,strides=1x1]->BatchNormalization[epsilon=1e-05,momentum=0.9,training_mode=0]->Relu->MaxPool[ceil_mode=0,dilations=1x1,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]
  pattern_size: 6
  schemes:
  - latency_ms: 1.7
    error: false
    profile_timestamp: '2026-12-25T13:07:17.564808+00:00'
    nodes_insertion_points:
    - node_index: 0
      input_index: 1
    - node_index: 5
      input_index: 0
    child_region_inputs: []
    region_outputs: []
    hash: 337fe95df681f0711e6998352dfa6c66
  - latency_ms: 1.7999999999999998
    error: false
    profile_timestamp: '2026-12-25T13:07:17.564062+00:00'
    nodes_insertion_points:
    - node_index: 0
      input_index: 1
    child_region_inputs: []
    region_outputs: []
    hash: 48a6fd5c7d529b7d2a0298777fdcd913
  - latency_ms: 1.9
    error: false
    profile_timestamp: '2026-12-25T13:07:17.563766+00:00'
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: 735cc3cc897328fe2f9937a0441db2ec
