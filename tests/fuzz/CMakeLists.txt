find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)

# The unit tests replay the cases with any compiler. Only the fuzzer itself needs Clang.
add_library(fuzz_cases STATIC case.cc cluster.cc command.cc database.cc files.cc replies.cc values.cc wire.cc)
target_include_directories(fuzz_cases INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(fuzz_cases INTERFACE UNIDLE_FUZZ_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")
target_link_libraries(fuzz_cases PUBLIC unidle_cli PRIVATE SQLite::SQLite3 ZLIB::ZLIB)
target_compile_options(fuzz_cases PRIVATE -O0)

add_executable(fuzzer EXCLUDE_FROM_ALL main.cc)
target_link_libraries(fuzzer PRIVATE fuzz_cases)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
