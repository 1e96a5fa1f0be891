#pragma once

// The part of NVIDIA's management library that is used. Its header comes in a package of its own, so the declarations
// are repeated here; a test compiles them against that header.
namespace unidle::nvml {

using Code = unsigned int;
constexpr Code kSuccess = 0;

using Device = struct DeviceHandle*;
using Sample = struct SampleHandle*;

struct Utilization {
  unsigned int gpu;
  unsigned int memory;
};

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct Process {
  unsigned int pid;
  unsigned long long used_memory;
  unsigned int gpu_instance;
  unsigned int compute_instance;
};

constexpr unsigned int kTextBytes = 96;
constexpr unsigned int kMigEnabled = 1;

constexpr unsigned long long kPowerCap = 0x4;
constexpr unsigned long long kHardwareSlowdown = 0x8;
constexpr unsigned long long kSoftwareThermal = 0x20;
constexpr unsigned long long kHardwareThermal = 0x40;
constexpr unsigned long long kPowerBrake = 0x80;

constexpr unsigned int kGpmVersion = 1;
constexpr unsigned int kGpmSm = 2;
constexpr unsigned int kGpmTensor = 5;
constexpr unsigned int kGpmMemory = 10;
constexpr unsigned int kGpmFp64 = 11;
constexpr unsigned int kGpmFp32 = 12;

struct GpmSupport {
  unsigned int version;
  unsigned int supported;
};

struct GpmMetric {
  unsigned int id;
  Code code;
  double value;
  char* names[3];
};

// The array grows with each release of the library, so this one is longer than any so far.
struct GpmRequest {
  unsigned int version;
  unsigned int count;
  Sample earlier;
  Sample later;
  GpmMetric metrics[1024];
};

}  // namespace unidle::nvml

// X(name, parameters). Each returns a Code.
#define UNIDLE_NVML_FUNCTIONS(X)                                                \
  X(nvmlInit_v2, ())                                                            \
  X(nvmlDeviceGetCount_v2, (unsigned int*))                                     \
  X(nvmlDeviceGetHandleByIndex_v2, (unsigned int, Device*))                     \
  X(nvmlDeviceGetName, (Device, char*, unsigned int))                           \
  X(nvmlDeviceGetUUID, (Device, char*, unsigned int))                           \
  X(nvmlDeviceGetCudaComputeCapability, (Device, int*, int*))                   \
  X(nvmlDeviceGetMigMode, (Device, unsigned int*, unsigned int*))               \
  X(nvmlDeviceGetUtilizationRates, (Device, Utilization*))                      \
  X(nvmlDeviceGetMemoryInfo, (Device, Memory*))                                 \
  X(nvmlDeviceGetPowerUsage, (Device, unsigned int*))                           \
  X(nvmlDeviceGetEnforcedPowerLimit, (Device, unsigned int*))                   \
  X(nvmlDeviceGetCurrentClocksEventReasons, (Device, unsigned long long*))      \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, (Device, unsigned long long*))   \
  X(nvmlDeviceGetComputeRunningProcesses_v3, (Device, unsigned int*, Process*)) \
  X(nvmlDeviceGetComputeRunningProcesses_v2, (Device, unsigned int*, Process*)) \
  X(nvmlGpmQueryDeviceSupport, (Device, GpmSupport*))                           \
  X(nvmlGpmSampleAlloc, (Sample*))                                              \
  X(nvmlGpmSampleFree, (Sample))                                                \
  X(nvmlGpmSampleGet, (Device, Sample))                                         \
  X(nvmlGpmMetricsGet, (GpmRequest*))
