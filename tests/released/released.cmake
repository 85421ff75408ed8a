# Compiles the released programs against today's headers, and runs those that need only the demo's files.

file(GLOB released_blocks CONFIGURE_DEPENDS released/docs/*.cpp)
list(FILTER released_blocks EXCLUDE REGEX "vendoring_1.cpp$")
add_library(released-docs OBJECT ${released_blocks})
target_link_libraries(released-docs PRIVATE qfuse-prebuilt)
target_compile_options(released-docs PRIVATE -O0 -Werror)
target_precompile_headers(released-docs PRIVATE <qfuse/qfuse.hpp>)

# This block is the whole library, for which code has been generated once already.
add_library(released-library OBJECT EXCLUDE_FROM_ALL released/docs/vendoring_1.cpp)
target_link_libraries(released-library PRIVATE qfuse-settings)
target_compile_options(released-library PRIVATE -fsyntax-only -Werror)
qfuse_test(released-library
           COMMAND "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target released-library)

# released_program(SOURCE PRINTS ARGUMENTS...)
function(released_program source prints)
  cmake_path(GET source STEM name)
  add_executable(released-${name} released/${source})
  target_link_libraries(released-${name} PRIVATE qfuse-prebuilt)
  target_compile_options(released-${name} PRIVATE -O0 -Werror)
  target_precompile_headers(released-${name} REUSE_FROM released-docs)
  qfuse_test(released-${name} COMMAND released-${name} ${ARGN} PRINTS "${prints}")
endfunction()

set(model "${demo}/fashion.onnx")
released_program(examples/demo.cpp "8 of 8 layers.*int8 +9[0-9]" "${demo}")
released_program(examples/custom_fusion.cpp "[1-9] fused.*step 1 wanted Conv, found Add"
                 "${model}" released-fused.onnx)
released_program(examples/custom_target.cpp "Relu +fuse +kernel" "${model}")
released_program(examples/one_call.cpp "8 of 8 layers" "${model}" "${demo}/calibration.npy"
                 released-int8.onnx)
released_program(examples/vendored.cpp "^8 layers" "${model}")
released_program(interface.cpp "^All holds" "${model}")
