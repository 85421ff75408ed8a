find_package(benchmark REQUIRED)

add_executable(qfuse-timings engine/timings.cpp)
target_link_libraries(qfuse-timings PRIVATE qfuse-prebuilt benchmark::benchmark)

# Needs valgrind's headers.
add_executable(qfuse-instructions engine/instructions.cpp)
target_link_libraries(qfuse-instructions PRIVATE qfuse::engine)
