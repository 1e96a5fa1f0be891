// Stands in for NVIDIA's driver library. Each reading comes from the file that $FAKE_NVML names, as a line such as
// "0.util 80", at the time of the call. A reading with no line is "not supported".

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "clients/nvml_api.h"

namespace unidle::nvml {

struct DeviceHandle {
  unsigned int index;
};

struct SampleHandle {
  Device device;
  std::chrono::steady_clock::time_point at;
};

namespace {

constexpr Code kInvalid = 2;
constexpr Code kUnsupported = 3;
constexpr Code kTooSmall = 7;

std::vector<std::string> Values(const std::string& wanted) {
  const char* path = std::getenv("FAKE_NVML");
  std::ifstream file(path == nullptr ? "" : path);
  std::vector<std::string> values;
  for (std::string key, value; file >> key >> std::ws && std::getline(file, value);) {
    if (key == wanted) {
      values.push_back(value);
    }
  }
  return values;
}

std::vector<std::string> Values(Device device, const std::string& name) {
  return Values(std::to_string(device->index) + "." + name);
}

// The last line counts, so that a job can change a reading by appending one.
template <typename T>
Code Get(const std::vector<std::string>& values, T* out) {
  if (values.empty()) {
    return kUnsupported;
  }
  while (values.back() == "hang") {
    pause();
  }
  if (values.back() == "crash") {
    raise(SIGKILL);
  }
  *out = static_cast<T>(std::stod(values.back()));
  return kSuccess;
}

Code GetText(const std::vector<std::string>& values, char* out, unsigned int size) {
  return values.empty() || std::snprintf(out, size, "%s", values.back().c_str()) < 0 ? kUnsupported : kSuccess;
}

}  // namespace

// It has the older names of the two functions that were renamed, as a driver from 2022 does.
extern "C" {

#define UNIDLE_DECLARE(name, parameters) Code name parameters;  // NOLINT(bugprone-macro-parentheses)
UNIDLE_NVML_FUNCTIONS(UNIDLE_DECLARE)

Code nvmlInit_v2() {
  Code code = kSuccess;
  Get(Values("init"), &code);
  return code;
}

Code nvmlDeviceGetCount_v2(unsigned int* count) { return Get(Values("count"), count); }

Code nvmlDeviceGetHandleByIndex_v2(unsigned int index, Device* device) {
  static DeviceHandle handles[16];
  handles[index].index = index;
  *device = &handles[index];
  return kSuccess;
}

Code nvmlDeviceGetName(Device device, char* text, unsigned int size) {
  return GetText(Values(device, "name"), text, size);
}
Code nvmlDeviceGetUUID(Device device, char* text, unsigned int size) {
  return GetText(Values(device, "uuid"), text, size);
}
Code nvmlDeviceGetCudaComputeCapability(Device device, int* major, int*) {
  return Get(Values(device, "generation"), major);
}
Code nvmlDeviceGetMigMode(Device device, unsigned int* mode, unsigned int*) { return Get(Values(device, "mig"), mode); }
Code nvmlDeviceGetUtilizationRates(Device device, Utilization* rates) {
  return Get(Values(device, "util"), &rates->gpu);
}
Code nvmlDeviceGetPowerUsage(Device device, unsigned int* power) { return Get(Values(device, "milliwatts"), power); }
Code nvmlDeviceGetEnforcedPowerLimit(Device device, unsigned int* limit) { return Get(Values(device, "limit"), limit); }
Code nvmlDeviceGetCurrentClocksThrottleReasons(Device device, unsigned long long* reasons) {
  return Get(Values(device, "reasons"), reasons);
}

Code nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  Get(Values(device, "total"), &memory->total);
  return Get(Values(device, "used"), &memory->used);
}

Code nvmlDeviceGetComputeRunningProcesses_v2(Device device, unsigned int* count, Process* processes) {
  const std::vector<std::string> pids = Values(device, "pid");
  if (pids.size() > *count) {
    return kTooSmall;
  }
  *count = 0;
  for (const std::string& pid : pids) {
    processes[(*count)++] = {static_cast<unsigned int>(std::stoul(pid))};
  }
  return kSuccess;
}

Code nvmlGpmQueryDeviceSupport(Device device, GpmSupport* support) {
  support->supported = Values(device, "gpm2").empty() ? 0 : 1;
  return support->version == kGpmVersion ? kSuccess : kInvalid;
}

Code nvmlGpmSampleAlloc(Sample* sample) {
  *sample = new SampleHandle{};
  return kSuccess;
}

Code nvmlGpmSampleFree(Sample sample) {
  delete sample;
  return kSuccess;
}

Code nvmlGpmSampleGet(Device device, Sample sample) {
  *sample = {device, std::chrono::steady_clock::now()};
  return kSuccess;
}

Code nvmlGpmMetricsGet(GpmRequest* request) {
  const Device device = request->later->device;
  if (request->version != kGpmVersion || request->earlier->device != device ||
      request->later->at - request->earlier->at <= std::chrono::milliseconds(100)) {
    return kInvalid;
  }
  for (unsigned int i = 0; i < request->count; ++i) {
    GpmMetric& metric = request->metrics[i];
    metric.code = Get(Values(device, "gpm" + std::to_string(metric.id)), &metric.value);
  }
  return kSuccess;
}
}

}  // namespace unidle::nvml
