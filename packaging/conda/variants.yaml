# What conda-forge's own pinning would give.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
cxx_compiler_version: ["14"]
libonnx: ["1.22"]
python: ["3.12"]
