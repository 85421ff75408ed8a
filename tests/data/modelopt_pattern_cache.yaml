minimum_distance: 4
max_entries_per_pattern: 32
pattern_schemes:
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
