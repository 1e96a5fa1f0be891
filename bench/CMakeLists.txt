find_package(fmt REQUIRED)

add_executable(bench_telemetry telemetry_generator.cc)
target_link_libraries(bench_telemetry PRIVATE fmt::fmt)
