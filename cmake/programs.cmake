# How qfuse's own programs are built. Nothing here reaches a project that only uses the library.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

if(NOT TARGET qfuse::samples OR NOT TARGET qfuse::yaml OR NOT TARGET qfuse::eigen OR
   (NOT TARGET qfuse::command AND (QFUSE_BUILD_COMMAND OR QFUSE_BUILD_TESTS OR QFUSE_BUILD_PYTHON)))
  message(FATAL_ERROR "qfuse's command, Python package and tests need CLI11, libzip, yaml-cpp and Eigen. "
    "For the library alone, set QFUSE_BUILD_COMMAND and QFUSE_BUILD_TESTS to OFF.")
endif()

add_library(qfuse-settings INTERFACE)
target_link_libraries(qfuse-settings INTERFACE qfuse::qfuse qfuse::samples qfuse::yaml qfuse::eigen)
# The headers of an imported target count as the system's, and would hide their warnings.
set_target_properties(qfuse::engine PROPERTIES IMPORTED_NO_SYSTEM ON)
target_include_directories(qfuse-settings SYSTEM INTERFACE "${QFUSE_BOOST_INCLUDE_DIR}")
target_compile_options(qfuse-settings INTERFACE
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion $<$<BOOL:${QFUSE_WARNINGS_AS_ERRORS}>:-Werror>)
# Under clang, libstdc++ 12 warns of its own std::stable_sort.
target_compile_options(qfuse-settings INTERFACE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
if(TARGET qfuse::onnxruntime)
  target_link_libraries(qfuse-settings INTERFACE qfuse::onnxruntime)
endif()
if(QFUSE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(qfuse-settings INTERFACE
    "$<$<NOT:$<BOOL:$<TARGET_PROPERTY:QFUSE_QUICK>>>:${sanitizers}>")
  target_link_options(qfuse-settings INTERFACE ${sanitizers})
endif()

# The demo needs only the first of these two. Their longest units come first.
qfuse_add_library(qfuse-quantizing UNITS
  pipeline onnxruntime_target steps model emit plan folds onnxruntime_adapter opsets engine)
target_link_libraries(qfuse-quantizing PUBLIC qfuse-settings)
target_precompile_headers(qfuse-quantizing PRIVATE
  <qfuse/onnx.hpp> <onnx/defs/schema.h> <onnx/shape_inference/implementation.h>)

qfuse_add_library(qfuse-prebuilt UNITS simplify fusions lower tensorrt_target qnn_target autotune verify checks reports)
target_link_libraries(qfuse-prebuilt PUBLIC qfuse-quantizing)
target_precompile_headers(qfuse-prebuilt REUSE_FROM qfuse-quantizing)

if(TARGET qfuse::command)
  add_library(qfuse-command-prebuilt STATIC EXCLUDE_FROM_ALL cmake/command.cpp)
  target_link_libraries(qfuse-command-prebuilt PUBLIC qfuse-prebuilt qfuse::command)
endif()
if(QFUSE_BUILD_PYTHON)
  set_target_properties(qfuse-quantizing qfuse-prebuilt qfuse-command-prebuilt PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(qfuse-settings INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
endif()

# For an example or a test's program, whose work is done in the library. It is neither optimized nor
# instrumented, and all such programs share one precompiled header.
function(qfuse_compile_quickly name)
  target_link_libraries(${name} PRIVATE qfuse-prebuilt)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES QFUSE_QUICK ON)
  get_property(first GLOBAL PROPERTY qfuse_precompiled_by)
  if(first)
    target_precompile_headers(${name} REUSE_FROM ${first})
  else()
    target_precompile_headers(${name} PRIVATE <qfuse/qfuse.hpp>)
    set_property(GLOBAL PROPERTY qfuse_precompiled_by ${name})
  endif()
endfunction()
