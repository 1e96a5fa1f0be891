cmake_minimum_required(VERSION 3.22)
project(unidle VERSION 0.1.0 LANGUAGES NONE)
include(cmake/requirements.cmake)
enable_language(CXX)

option(UNIDLE_TESTS "Build the unit tests and the benchmark's generator" OFF)
option(UNIDLE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(UNIDLE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE)
  # These let ccache work with a precompiled header, and serve a second checkout from the first one's results.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

# Without errno, rounding is an instruction rather than a call.
add_compile_options(-fno-math-errno)
# Designated initializers leave fields at their defaults on purpose, and GCC 12 warns falsely inside std::string.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-array-bounds;-Wno-stringop-overflow;-Wno-stringop-overread>")
if(UNIDLE_WERROR)
  add_compile_options(-Werror)
endif()
if(UNIDLE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  # Guarding and relocating UBSan's own tables would take most of each test's time. UBSan checks the bounds of globals.
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:--param=asan-globals=0>")
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -no-pie")
endif()

add_subdirectory(src)
include(cmake/install.cmake)
if(UNIDLE_TESTS)
  add_subdirectory(tests/fake_nvml)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/unit)
  add_subdirectory(bench)
endif()
