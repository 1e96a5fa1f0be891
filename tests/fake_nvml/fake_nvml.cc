// Stands in for NVIDIA's driver library. Each reading comes from the file that $FAKE_NVML names, as a line such as
// "0.util 80", at the time of the call. A reading with no line is "not supported", and one that is
// "!4" fails with that code. Besides:
//   0.job PID PERCENT   While that process lives, it is on the GPU and adds to its activity.
//   0.sample TIME VALUE An entry in the driver's buffer of utilization.
//   0.xid CODE          An event, for those who had registered before the line was added.
//   0.lost 1            The GPU is lost, for good in each process that meets it so.
//   0.2.id 7            The third MIG device of GPU 0 is in GPU instance 7. It has readings as a GPU has.
//   boot N              When this changes, the driver was restarted, and fails those who started before.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "clients/nvml_api.h"

namespace unidle::nvml {

struct DeviceHandle {
  std::string name;
  bool is_lost = false;
  std::size_t xids_told = 0;
};

struct EventSetHandle {
  std::vector<Device> devices;
};

struct SampleHandle {
  Device device;
  std::chrono::steady_clock::time_point at;
};

namespace {

constexpr Code kInvalid = 2;
constexpr Code kTooSmall = 7;
constexpr Code kTimeout = 10;

std::vector<std::string> boot_at_start;

// The file is parsed only when it has changed, so that a benchmark measures little of it.
std::vector<std::string> Values(const std::string& wanted) {
  static std::string parsed;
  static std::map<std::string, std::vector<std::string>> values;
  const char* path = std::getenv("FAKE_NVML");
  std::ostringstream content;
  content << std::ifstream(path == nullptr ? "" : path).rdbuf();
  if (content.view() != parsed) {
    parsed = content.str();
    values.clear();
    std::istringstream lines(parsed);
    for (std::string key, value; lines >> key >> std::ws && std::getline(lines, value);) {
      values[key].push_back(value);
    }
  }
  return values[wanted];
}

std::vector<std::string> Values(Device device, const std::string& name) {
  const std::vector<std::string> lost = Values(device->name + ".lost");
  device->is_lost |= !lost.empty() && lost.back() == "1";
  if (device->is_lost || Values("boot") != boot_at_start) {
    return {device->is_lost ? "!15" : "!999"};
  }
  return Values(device->name + "." + name);
}

Device Handle(const std::string& name) {
  static std::map<std::string, DeviceHandle> handles;
  return &handles.try_emplace(name, DeviceHandle{name}).first->second;
}

Code Failure(const std::vector<std::string>& values) {
  return !values.empty() && values.back().starts_with('!') ? static_cast<Code>(std::stoul(values.back().substr(1)))
                                                           : kSuccess;
}

// Those that live, with their activity.
std::map<unsigned int, unsigned int> Jobs(Device device) {
  std::map<unsigned int, unsigned int> jobs;
  for (const std::string& line : Values(device->name + ".job")) {
    unsigned int pid = 0;
    unsigned int percent = 0;
    if (std::istringstream(line) >> pid >> percent && (kill(static_cast<pid_t>(pid), 0) == 0 || errno == EPERM)) {
      jobs[pid] = percent;
    }
  }
  return jobs;
}

template <typename T>
void AddJobs(Device device, T& percent) {
  for (const auto& [pid, added] : Jobs(device)) {
    percent = std::min<T>(100, percent + added);
  }
}

// The last line counts, so that a job can change a reading by appending one.
template <typename T>
Code Get(const std::vector<std::string>& values, T* out) {
  if (values.empty()) {
    return kUnsupported;
  }
  if (const Code code = Failure(values); code != kSuccess) {
    return code;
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
  if (const Code code = Failure(values); code != kSuccess) {
    return code;
  }
  return values.empty() || std::snprintf(out, size, "%s", values.back().c_str()) < 0 ? kUnsupported : kSuccess;
}

Code List(std::vector<std::string> pids, const std::map<unsigned int, unsigned int>& jobs, unsigned int* count,
          Process* processes) {
  if (const Code code = Failure(pids); code != kSuccess) {
    return code;
  }
  for (const auto& [pid, percent] : jobs) {
    pids.push_back(std::to_string(pid));
  }
  if (pids.size() > *count) {
    return kTooSmall;
  }
  *count = 0;
  for (const std::string& pid : pids) {
    processes[(*count)++] = {static_cast<unsigned int>(std::stoul(pid))};
  }
  return kSuccess;
}

}  // namespace

// It has the older name of the function for clock reasons, as a driver from 2022 does.
extern "C" {

#define UNIDLE_DECLARE(name, parameters) Code name parameters;  // NOLINT(bugprone-macro-parentheses)
UNIDLE_NVML_FUNCTIONS(UNIDLE_DECLARE)

Code nvmlInit_v2() {
  Code code = kSuccess;
  boot_at_start = Values("boot");
  Get(Values("init"), &code);
  return code;
}

Code nvmlDeviceGetCount_v2(unsigned int* count) { return Get(Values("count"), count); }

Code nvmlDeviceGetHandleByIndex_v2(unsigned int index, Device* device) {
  *device = Handle(std::to_string(index));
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
  Get(Values(device, "copying"), &rates->memory);
  const Code code = Get(Values(device, "util"), &rates->gpu);
  AddJobs(device, rates->gpu);
  return code;
}
Code nvmlDeviceGetPowerUsage(Device device, unsigned int* power) { return Get(Values(device, "milliwatts"), power); }
Code nvmlDeviceGetEnforcedPowerLimit(Device device, unsigned int* limit) { return Get(Values(device, "limit"), limit); }
Code nvmlDeviceGetCurrentClocksThrottleReasons(Device device, unsigned long long* reasons) {
  return Get(Values(device, "reasons"), reasons);
}

Code nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  Get(Values(device, "total"), &memory->total);
  const Code code = Get(Values(device, "used"), &memory->used);
  memory->free = memory->total - memory->used;
  return code;
}

Code nvmlDeviceGetComputeRunningProcesses_v2(Device device, unsigned int* count, Process* processes) {
  return List(Values(device, "pid"), Jobs(device), count, processes);
}
// Before 535.98, that series has eight more bytes in each entry.
Code nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned int* count, Process* processes) {
  const Code code = nvmlDeviceGetComputeRunningProcesses_v2(device, count, processes);
  if (code == kSuccess && Values("driver") == std::vector<std::string>{"535.54.03"}) {
    const std::vector<Process> entries(processes, processes + *count);
    auto* bytes = reinterpret_cast<char*>(processes);
    for (const Process& entry : entries) {
      std::memcpy(bytes, &entry, sizeof(entry));
      std::memset(bytes + sizeof(entry), 0, 8);
      bytes += sizeof(entry) + 8;
    }
  }
  return code;
}
Code nvmlDeviceGetGraphicsRunningProcesses_v2(Device device, unsigned int* count, Process* processes) {
  return List(Values(device, "graphics"), {}, count, processes);
}
Code nvmlDeviceGetMPSComputeRunningProcesses_v2(Device device, unsigned int* count, Process* processes) {
  return List(Values(device, "mps"), {}, count, processes);
}

Code nvmlSystemGetDriverVersion(char* text, unsigned int size) { return GetText(Values("driver"), text, size); }
Code nvmlDeviceGetMinorNumber(Device device, unsigned int* minor) { return Get(Values(device, "minor"), minor); }
Code nvmlDeviceGetPciInfo_v3(Device device, Pci* pci) {
  return GetText(Values(device, "pci"), pci->address, sizeof(pci->address));
}
Code nvmlDeviceGetEncoderUtilization(Device device, unsigned int* percent, unsigned int*) {
  return Get(Values(device, "encoder"), percent);
}
Code nvmlDeviceGetDecoderUtilization(Device device, unsigned int* percent, unsigned int*) {
  return Get(Values(device, "decoder"), percent);
}
Code nvmlDeviceGetClockInfo(Device device, Clock clock, unsigned int* mhz) {
  return Get(Values(device, clock == Clock::kSm ? "sm_clock" : "memory_clock"), mhz);
}
Code nvmlDeviceGetTemperature(Device device, Sensor, unsigned int* celsius) {
  return Get(Values(device, "celsius"), celsius);
}
Code nvmlDeviceGetPowerManagementLimit(Device device, unsigned int* limit) {
  return Get(Values(device, "limit"), limit);
}
Code nvmlDeviceGetTotalEnergyConsumption(Device device, unsigned long long* energy) {
  return Get(Values(device, "millijoules"), energy);
}
Code nvmlDeviceGetPcieReplayCounter(Device device, unsigned int* count) {
  return Get(Values(device, "replays"), count);
}
Code nvmlDeviceGetTotalEccErrors(Device device, EccKind kind, EccPeriod, unsigned long long* count) {
  return Get(Values(device, kind == EccKind::kCorrected ? "corrected" : "uncorrected"), count);
}

Code nvmlDeviceGetRemappedRows(Device device, unsigned int* corrected, unsigned int* uncorrected, unsigned int*,
                               unsigned int* failed) {
  Get(Values(device, "rows_corrected"), corrected);
  Get(Values(device, "rows_uncorrected"), uncorrected);
  return Get(Values(device, "remap_failed"), failed);
}

Code nvmlDeviceGetMemoryInfo_v2(Device device, MemoryParts* parts) {
  Memory memory{};
  const Code code = Get(Values(device, "reserved"), &parts->reserved);
  if (code != kSuccess || parts->version != kMemoryPartsVersion) {
    return code == kSuccess ? kInvalid : code;
  }
  const Code read = nvmlDeviceGetMemoryInfo(device, &memory);
  *parts = {parts->version, memory.total, parts->reserved, memory.free - parts->reserved, memory.used};
  return read;
}

Code nvmlDeviceGetSamples(Device device, Buffer buffer, unsigned long long after, ValueType* type, unsigned int* count,
                          Buffered* entries) {
  unsigned int found = 0;
  for (const std::string& line : Values(device, buffer == Buffer::kGpu ? "sample" : "none")) {
    if (Buffered entry{};
        std::istringstream(line) >> entry.time_us >> entry.value && entry.time_us > after && found < *count) {
      entries[found++] = entry;
    }
  }
  *type = ValueType::kUnsigned;
  *count = found;
  return found == 0 ? kNotFound : kSuccess;
}

Code nvmlDeviceGetMaxMigDeviceCount(Device, unsigned int* count) {
  *count = 7;
  return kSuccess;
}

Code nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned int index, Device* part) {
  *part = Handle(device->name + "." + std::to_string(index));
  return Values(*part, "id").empty() ? kNotFound : kSuccess;
}

Code nvmlDeviceGetGpuInstanceId(Device device, unsigned int* id) { return Get(Values(device, "id"), id); }

Code nvmlDeviceGetAttributes_v2(Device device, Attributes* attributes) {
  Get(Values(device, "total"), &attributes->memory_mib);
  attributes->memory_mib >>= 20U;
  return Get(Values(device, "slices"), &attributes->slices);
}

Code nvmlEventSetCreate(EventSet* events) {
  static EventSetHandle only;
  *events = &only;
  return kSuccess;
}

Code nvmlDeviceRegisterEvents(Device device, unsigned long long, EventSet events) {
  device->xids_told = Values(device->name + ".xid").size();
  events->devices.push_back(device);
  return Failure(Values(device, "events"));
}

Code nvmlEventSetWait_v2(EventSet events, Event* event, unsigned int) {
  for (const Device device : events->devices) {
    if (const std::vector<std::string> xids = Values(device->name + ".xid"); device->xids_told < xids.size()) {
      *event = {device, kXidEvent, std::stoull(xids[device->xids_told++])};
      return kSuccess;
    }
  }
  return kTimeout;
}

Code nvmlGpmMigSampleGet(Device device, unsigned int instance, Sample sample) {
  for (unsigned int index = 0, id = 0; index < 7; ++index) {
    if (Device part = nullptr; nvmlDeviceGetMigDeviceHandleByIndex(device, index, &part) == kSuccess &&
                               nvmlDeviceGetGpuInstanceId(part, &id) == kSuccess && id == instance) {
      return nvmlGpmSampleGet(part, sample);
    }
  }
  return kInvalid;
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
    if (metric.id == kGpmEngine || metric.id == kGpmSm) {
      AddJobs(device, metric.value);
    }
  }
  return kSuccess;
}
}

}  // namespace unidle::nvml
