find_package(benchmark REQUIRED)

add_executable(qfuse-timings engine/timings.cpp)
target_link_libraries(qfuse-timings PRIVATE qfuse-prebuilt benchmark::benchmark)

# Needs valgrind's headers.
add_executable(qfuse-instructions engine/instructions.cpp engine/by_hand.cpp engine/by_pattern.cpp)
target_link_libraries(qfuse-instructions PRIVATE qfuse::engine)

if(TARGET qfuse::onnxruntime)
  add_executable(plain_inference plain_inference.cpp)
  target_link_libraries(plain_inference PRIVATE qfuse-prebuilt)
  add_executable(qfuse-costs costs.cpp)
  target_link_libraries(qfuse-costs PRIVATE qfuse-prebuilt)
endif()
