add_library(nvidia-ml SHARED fake_nvml.cc)
target_include_directories(nvidia-ml PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(nvidia-ml PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_nvml)
