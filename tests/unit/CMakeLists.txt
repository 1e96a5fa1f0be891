find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE fuzz_cases GTest::gtest_main rapidcheck)
# Optimizing the tests themselves takes longer than running them.
target_compile_options(unit_tests PRIVATE -O0)
