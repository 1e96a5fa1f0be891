#include "clients/nvml.h"

#include <algorithm>

#include "clients/nvml_api.h"
#include "clients/nvml_library.h"

namespace unidle {
namespace nvml {
namespace {

struct Gpu {
  Device device = nullptr;
  GpuReading facts;  // What does not change.
  Sample earlier = nullptr;
  Sample later = nullptr;
  bool has_earlier = false;
};

Gpu Describe(const Functions& api, Device device, int index) {
  Gpu gpu{.device = device, .facts = {.index = index}};
  GpuReading& facts = gpu.facts;
  Try(api.nvmlDeviceGetName, device, facts.name.data(), kTextBytes);
  Try(api.nvmlDeviceGetUUID, device, facts.uuid.data(), kTextBytes);
  facts.name.back() = facts.uuid.back() = '\0';
  if (int major = 0, minor = 0; Try(api.nvmlDeviceGetCudaComputeCapability, device, &major, &minor)) {
    facts.generation = major;
  }
  unsigned int mode = 0;
  unsigned int pending = 0;
  facts.in_mig_mode = Try(api.nvmlDeviceGetMigMode, device, &mode, &pending) && mode == kMigEnabled;
  GpmSupport support{kGpmVersion, 0};
  if (!facts.in_mig_mode && Try(api.nvmlGpmQueryDeviceSupport, device, &support) && support.supported != 0) {
    Try(api.nvmlGpmSampleAlloc, &gpu.earlier);
    Try(api.nvmlGpmSampleAlloc, &gpu.later);
  }
  return gpu;
}

void ReadGpm(const Functions& api, Gpu& gpu, GpmRequest& request, GpuReading& reading) {
  constexpr auto kMetrics = std::to_array<std::pair<unsigned int, Gauge>>({{kGpmSm, Gauge::kSmActive},
                                                                           {kGpmTensor, Gauge::kTensorActive},
                                                                           {kGpmMemory, Gauge::kMemoryActive},
                                                                           {kGpmFp32, Gauge::kFp32Active},
                                                                           {kGpmFp64, Gauge::kFp64Active}});
  const bool sampled =
      gpu.earlier != nullptr && gpu.later != nullptr && Try(api.nvmlGpmSampleGet, gpu.device, gpu.later);
  reading.has_gpm = sampled;
  if (sampled && gpu.has_earlier) {
    request = {kGpmVersion, kMetrics.size(), gpu.earlier, gpu.later};
    for (std::size_t i = 0; i < kMetrics.size(); ++i) {
      request.metrics[i].id = kMetrics[i].first;
    }
    const bool read = Try(api.nvmlGpmMetricsGet, &request);
    for (std::size_t i = 0; read && i < kMetrics.size(); ++i) {
      if (const GpmMetric& metric = request.metrics[i];
          metric.code == kSuccess && metric.value >= 0 && metric.value <= 105) {
        reading.gauges[kMetrics[i].second] = std::min(1.0, metric.value / 100);
      }
    }
  }
  gpu.has_earlier = sampled;
  std::swap(gpu.earlier, gpu.later);
}

void ReadProcesses(const Functions& api, Device device, GpuReading& reading) {
  std::array<Process, 1024> processes{};
  unsigned int count = processes.size();
  auto* list = api.nvmlDeviceGetComputeRunningProcesses_v3 != nullptr ? api.nvmlDeviceGetComputeRunningProcesses_v3
                                                                      : api.nvmlDeviceGetComputeRunningProcesses_v2;
  if (Try(list, device, &count, processes.data())) {
    for (std::size_t i = 0; i < std::min<std::size_t>(count, reading.processes.size()); ++i) {
      reading.processes[i] = processes[i].pid;
    }
  }
}

GpuReading ReadOne(const Functions& api, Gpu& gpu, GpmRequest& request) {
  GpuReading reading = gpu.facts;
  if (Utilization rates{}; Try(api.nvmlDeviceGetUtilizationRates, gpu.device, &rates) && rates.gpu <= 100) {
    reading.gauges[Gauge::kKernelTime] = rates.gpu / 100.0;
  }
  if (Memory memory{}; Try(api.nvmlDeviceGetMemoryInfo, gpu.device, &memory) && memory.used <= memory.total) {
    reading.gauges[Gauge::kMemoryBytes] = static_cast<double>(memory.used);
    reading.memory_bytes = static_cast<double>(memory.total);
  }
  if (unsigned int milliwatts = 0; Try(api.nvmlDeviceGetPowerUsage, gpu.device, &milliwatts)) {
    reading.gauges[Gauge::kPowerWatts] = milliwatts / 1e3;
  }
  if (unsigned int milliwatts = 0; Try(api.nvmlDeviceGetEnforcedPowerLimit, gpu.device, &milliwatts)) {
    reading.power_limit_watts = milliwatts / 1e3;
  }
  if (unsigned long long reasons = 0; Try(api.nvmlDeviceGetCurrentClocksEventReasons, gpu.device, &reasons) ||
                                      Try(api.nvmlDeviceGetCurrentClocksThrottleReasons, gpu.device, &reasons)) {
    reading.gauges[Gauge::kSlowedDown] =
        (reasons & (kHardwareSlowdown | kSoftwareThermal | kHardwareThermal | kPowerBrake)) != 0 ? 1 : 0;
    reading.gauges[Gauge::kPowerCapped] = (reasons & kPowerCap) != 0 ? 1 : 0;
  }
  ReadProcesses(api, gpu.device, reading);
  ReadGpm(api, gpu, request, reading);
  return reading;
}

}  // namespace
}  // namespace nvml

struct Nvml::State {
  nvml::Functions api;
  std::vector<nvml::Gpu> gpus;
  nvml::GpmRequest request{};
};

Nvml::Nvml(std::unique_ptr<State> state) : state_(std::move(state)) {}
Nvml::Nvml(Nvml&&) noexcept = default;

Nvml::~Nvml() {
  if (state_ == nullptr) {
    return;
  }
  for (const nvml::Gpu& gpu : state_->gpus) {
    for (const nvml::Sample sample : {gpu.earlier, gpu.later}) {
      if (sample != nullptr) {
        nvml::Try(state_->api.nvmlGpmSampleFree, sample);
      }
    }
  }
}

Result<Nvml> Nvml::Open() {
  auto state = std::make_unique<State>();
  state->api = UNIDLE_TRY(nvml::Start());
  const nvml::Functions& api = state->api;
  unsigned int count = 0;
  nvml::Try(api.nvmlDeviceGetCount_v2, &count);
  for (unsigned int index = 0; index < std::min(count, 256U); ++index) {
    if (nvml::Device device = nullptr; nvml::Try(api.nvmlDeviceGetHandleByIndex_v2, index, &device)) {
      state->gpus.push_back(nvml::Describe(api, device, static_cast<int>(index)));
    }
  }
  if (state->gpus.empty()) {
    return ExternalError("NVML shows no GPU");
  }
  return Nvml(std::move(state));
}

std::vector<GpuReading> Nvml::Read() {
  std::vector<GpuReading> readings;
  readings.reserve(state_->gpus.size());
  for (nvml::Gpu& gpu : state_->gpus) {
    readings.push_back(nvml::ReadOne(state_->api, gpu, state_->request));
  }
  return readings;
}

}  // namespace unidle
