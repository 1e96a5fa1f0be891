find_package(fmt REQUIRED)

add_executable(bench_telemetry telemetry_generator.cc)
target_link_libraries(bench_telemetry PRIVATE fmt::fmt)

add_executable(bench_plan prediction/main.cc prediction/runs.cc)
target_link_libraries(bench_plan PRIVATE unidle_formats unidle_predict fmt::fmt)
