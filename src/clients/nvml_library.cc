#include "clients/nvml_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <string_view>

namespace unidle::nvml {

Result<Functions> Start() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    return ExternalError("NVIDIA's driver library, libnvidia-ml.so.1, is not installed");
  }
  Functions api;
#define UNIDLE_LOAD(name, parameters) api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, #name));
  UNIDLE_NVML_FUNCTIONS(UNIDLE_LOAD)
#undef UNIDLE_LOAD
  if (api.nvmlInit_v2 == nullptr) {
    return ExternalError("libnvidia-ml.so.1 is too old");
  }
  if (const Code code = api.nvmlInit_v2(); code != kSuccess) {
    return ExternalError(fmt::format("NVML did not start (its error {}); see what nvidia-smi says", code));
  }
  // In the first releases of 535, these write longer entries than in any other, which would be read as other processes.
  std::array<char, kTextBytes> version{};
  if (Try(api.nvmlSystemGetDriverVersion, version.data(), kTextBytes - 1) &&
      std::string_view(version.data()).starts_with("535.")) {
    api.nvmlDeviceGetComputeRunningProcesses_v3 = nullptr;
    api.nvmlDeviceGetGraphicsRunningProcesses_v3 = nullptr;
    api.nvmlDeviceGetMPSComputeRunningProcesses_v3 = nullptr;
  }
  return api;
}

}  // namespace unidle::nvml
