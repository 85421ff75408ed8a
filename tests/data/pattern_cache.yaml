minimum_distance: 4
max_entries_per_pattern: 32
pattern_schemes:
- pattern_signature: "Conv[auto_pad=SAME_UPPER,dilations=1x1,group=1,kernel_shape=5x5,strides=1x1]->Relu->MaxPool[auto_pad=NOTSET,kernel_shape=2x2,pads=0x0x0x0,strides=2x2]->Conv[auto_pad=SAME_UPPER,dilations=1x1,group=1,kernel_shape=5x5,strides=1x1]->Relu->MaxPool[auto_pad=NOTSET,kernel_shape=3x3,pads=0x0x0x0,strides=3x3]->Reshape->Gemm"
  pattern_size: 8
  schemes:
  - latency_ms: 0.05556399999998973
    error: false
    profile_timestamp: "2026-12-25T13:10:29+00:00"
    nodes_insertion_points: []
    child_region_inputs: []
    region_outputs: []
    hash: "735cc3cc897328fe2f9937a0441db2ec"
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
