find_path(QFUSE_DOCTEST_INCLUDE_DIR doctest/doctest.h REQUIRED)

if(NOT TARGET qfuse::onnxruntime)
  message(WARNING "Without ONNX Runtime the tests run no model, and compare no outputs.")
endif()

# Most of the time goes into compiling what the tests share, so they make three large units.
add_executable(qfuse-tests support/main.cpp)
set_source_files_properties(support/main.cpp PROPERTIES UNITY_GROUP engine)
function(qfuse_test_unit name)
  list(TRANSFORM ARGN APPEND "/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "support/main.cpp$")
  target_sources(qfuse-tests PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
endfunction()
qfuse_test_unit(engine graph pattern rewrite platform)
qfuse_test_unit(models support model simplify fusions lower quantize targets)
qfuse_test_unit(measuring runtime verify calibrate measure pipeline steps autotune adapters)
set_target_properties(qfuse-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(qfuse-tests PRIVATE .)
target_include_directories(qfuse-tests SYSTEM PRIVATE "${QFUSE_DOCTEST_INCLUDE_DIR}")
target_compile_definitions(qfuse-tests PRIVATE
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS QFUSE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_compile_options(qfuse-tests PRIVATE -O0 "SHELL:-include qfuse/qfuse.hpp")
target_link_libraries(qfuse-tests PRIVATE qfuse-prebuilt)

if(TARGET qfuse::onnxruntime)
  add_library(qfuse-test-operators MODULE operators/twice.cpp)
  target_include_directories(qfuse-test-operators SYSTEM PRIVATE "${QFUSE_ONNXRUNTIME_INCLUDE_DIR}")
  set_target_properties(qfuse-test-operators PROPERTIES CXX_STANDARD 20 CXX_VISIBILITY_PRESET hidden)
  add_dependencies(qfuse-tests qfuse-test-operators)
  target_compile_definitions(qfuse-tests PRIVATE
    QFUSE_TEST_OPERATORS="$<TARGET_FILE:qfuse-test-operators>")
endif()

set(demo "${PROJECT_SOURCE_DIR}/examples/demo")
# With PRINTS, the program is the target of that name, and COMMAND has only its arguments.
function(qfuse_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PRINTS" "COMMAND")
  if(arg_PRINTS)
    list(PREPEND arg_COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/prints.sh" "${arg_PRINTS}" $<TARGET_FILE:${name}>)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.txt:print_suppressions=0")
endfunction()

foreach(folder graph pattern rewrite platform model simplify fusions lower quantize targets runtime verify calibrate
               measure pipeline steps autotune adapters)
  qfuse_test(${folder} COMMAND qfuse-tests "--source-file=*/tests/${folder}/*" --test-suite-exclude=naive)
endforeach()
qfuse_test(naive_matcher COMMAND qfuse-tests --test-suite=naive)
qfuse_test(cases_that_need_the_runtime COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/cases.sh"
           $<TARGET_FILE:qfuse-tests> $<TARGET_EXISTS:qfuse::onnxruntime>)
set_tests_properties(cases_that_need_the_runtime PROPERTIES SKIP_RETURN_CODE 77)

if(TARGET qfuse::onnxruntime)
  add_library(qfuse-graph-generator STATIC random/generator.cpp)
  target_include_directories(qfuse-graph-generator PUBLIC .)
  qfuse_compile_quickly(qfuse-graph-generator)

  add_executable(qfuse-random-graphs random/main.cpp)
  target_include_directories(qfuse-random-graphs SYSTEM PRIVATE "${QFUSE_CLI11_INCLUDE_DIR}")
  # Its time goes into the library and the runtime.
  target_compile_options(qfuse-random-graphs PRIVATE -O0)
  target_link_libraries(qfuse-random-graphs PRIVATE qfuse-prebuilt qfuse-graph-generator)
  add_executable(qfuse-own-rules own_rules/main.cpp)
  target_include_directories(qfuse-own-rules SYSTEM PRIVATE "${QFUSE_CLI11_INCLUDE_DIR}")
  qfuse_compile_quickly(qfuse-own-rules)
  qfuse_test(own_rules COMMAND qfuse-own-rules --graphs 40)

  qfuse_test(random COMMAND qfuse-random-graphs 1 40)
  qfuse_test(random_clutter COMMAND qfuse-random-graphs 1 60 --clutter)
endif()

qfuse_test(qfuse-demo COMMAND "${demo}"
           PRINTS "[78] of 8 layers.*$<IF:$<TARGET_EXISTS:qfuse::onnxruntime>,int8 +9[0-9],not measured>")
qfuse_test(custom_fusion COMMAND "${demo}/fashion.onnx" fused.onnx
           PRINTS "[1-9] fused.*step 1 wanted Conv, found Add")
qfuse_test(own_graph PRINTS "2 fused, 4 vertices left")
qfuse_test(custom_target COMMAND "${demo}/fashion.onnx" PRINTS "Relu +fuse +kernel")
if(TARGET one_call)
  qfuse_test(one_call COMMAND "${demo}/fashion.onnx" "${demo}/calibration.npy" int8.onnx
             PRINTS "7 of 8 layers")
  qfuse_test(own_step COMMAND "${demo}/fashion.onnx" "${demo}/calibration.npy" PRINTS "^[34][0-9].* dB")
endif()
if(TARGET sibling_matmuls)
  qfuse_test(sibling_matmuls PRINTS "q, k = Split")
endif()
if(TARGET npu AND TARGET qfuse::onnxruntime)
  qfuse_test(npu COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/npu.sh" $<TARGET_FILE:npu> "${demo}")
endif()
if(TARGET qfuse-cli)
  add_executable(qfuse-extended command/extended.cpp)
  qfuse_compile_quickly(qfuse-extended)
  target_link_libraries(qfuse-extended PRIVATE qfuse-command-prebuilt)
  qfuse_test(command COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/command.sh" $<TARGET_FILE:qfuse-cli>
             "${demo}" $<TARGET_EXISTS:qfuse::onnxruntime> $<TARGET_FILE:qfuse-extended>)
endif()
if(TARGET qfuse-cli AND TARGET qfuse::onnxruntime)
  qfuse_test(qnn COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/qnn/run.sh" $<TARGET_FILE:qfuse-cli>
             $<TARGET_FILE:qfuse-random-graphs> "${demo}")
  set_tests_properties(qnn PROPERTIES SKIP_RETURN_CODE 77)
endif()
include(engines/engines.cmake)
qfuse_test(layers COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/compile/layers.sh"
           "${PROJECT_SOURCE_DIR}/include/qfuse")
qfuse_test(mistakes COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/compile/mistakes.sh"
           "${CMAKE_CXX_COMPILER}" "-I${PROJECT_SOURCE_DIR}/include" "-I${QFUSE_BOOST_INCLUDE_DIR}")
