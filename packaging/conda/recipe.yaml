# rattler-build build --recipe packaging/conda --variant-config packaging/conda/variants.yaml
context:
  version: 0.3.0

recipe:
  name: qfuse-packages
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0

outputs:
  - package:
      name: qfuse-headers
    build:
      script:
        - cmake -S . -B build ${CMAKE_ARGS} -DQFUSE_BUILD_COMMAND=OFF -DQFUSE_BUILD_TESTS=OFF
        - cmake --install build
    requirements:
      build:
        - ${{ compiler('cxx') }}
        - ${{ stdlib('c') }}
        - cmake
        - ninja
      host: [libboost-headers, libonnx, libprotobuf]
      run: [libboost-headers, libonnx, libprotobuf]
    tests:
      - files:
          source: [examples/vendored/, examples/demo/fashion.onnx]
        requirements:
          run:
            - ${{ compiler('cxx') }}
            - cmake
            - ninja
        script:
          - cmake -S examples/vendored -B build -G Ninja "-DCMAKE_PREFIX_PATH=$PREFIX"
          - cmake --build build
          - build/count_layers examples/demo/fashion.onnx | grep '^8 layers'

  - package:
      name: qfuse-command
    build:
      script:
        - cmake -S . -B build -G Ninja ${CMAKE_ARGS} -DQFUSE_BUILD_TESTS=OFF -DQFUSE_WITH_ONNXRUNTIME=ON
        - cmake --build build --parallel "$CPU_COUNT"
        - cmake --install build --component command --strip
    requirements:
      build:
        - ${{ compiler('cxx') }}
        - ${{ stdlib('c') }}
        - cmake
        - ninja
      host:
        - cli11
        - eigen
        - libabseil
        - libboost-headers
        - libonnx
        - libprotobuf
        - libzip
        - onnxruntime-cpp >=1.24 *cpu
        - yaml-cpp
      run:
        - ${{ pin_compatible('libonnx', upper_bound='x.x') }}
    tests:
      - files:
          source: [examples/demo/]
        script:
          - qfuse --version | grep ${{ version }}
          - qfuse quantize examples/demo/fashion.onnx --calibration-data examples/demo/calibration.npy -o out.onnx

  # It has no script `qfuse`, which is the other package's. `python -m qfuse` does the same.
  - package:
      name: qfuse
    build:
      script:
        - sed -i -e 's/"nanobind-backend[^"]*", //' -e '/^scripts\.qfuse/d' -e '/^wheel\.py-api/d' pyproject.toml
        - CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT $PYTHON -m pip install . --no-deps --no-build-isolation
          --config-settings=cmake.define.QFUSE_PYTHON_STABLE_ABI=OFF
    requirements:
      build:
        - ${{ compiler('cxx') }}
        - ${{ stdlib('c') }}
        - cmake
        - ninja
      host:
        - cli11
        - eigen
        - libabseil
        - libboost-headers
        - libonnx
        - libprotobuf
        - libzip
        - nanobind
        - pip
        - python
        - scikit-build-core
        - yaml-cpp
      run:
        - ${{ pin_compatible('libonnx', upper_bound='x.x') }}
        - numpy >=1.23
        - onnxruntime >=1.24
        - python
        - tqdm
    tests:
      - python:
          imports: [qfuse]
          pip_check: false
      - files:
          source: [examples/demo/]
        script:
          - python -m qfuse quantize examples/demo/fashion.onnx --calibration-data examples/demo/calibration.npy -o out.onnx

about:
  license: MIT
  license_file: LICENSE
  summary: Quantizes ONNX models, with Q/DQ where the runtime can fuse around it
