#pragma once

// The part of NVIDIA's management library that is used. Its header comes in a package of its own, so the declarations
// are repeated here; a test compiles them against that header.
namespace unidle::nvml {

using Code = unsigned int;
constexpr Code kSuccess = 0;
constexpr Code kNotStarted = 1;
constexpr Code kUnsupported = 3;
constexpr Code kNotFound = 6;
constexpr Code kDriverNotLoaded = 9;
constexpr Code kNoSuchFunction = 13;
constexpr Code kGpuLost = 15;
constexpr Code kResetRequired = 16;
constexpr Code kVersionMismatch = 18;

using Device = struct DeviceHandle*;
using Sample = struct SampleHandle*;
using EventSet = struct EventSetHandle*;

// NOLINTBEGIN(performance-enum-size): they are C's.
enum class Clock : unsigned int { kSm = 1, kMemory = 2 };
enum class Sensor : unsigned int { kDie = 0 };
enum class EccKind : unsigned int { kCorrected = 0, kUncorrected = 1 };
enum class EccPeriod : unsigned int { kSinceDriverLoad = 0 };
enum class Buffer : unsigned int { kGpu = 1, kMemory = 2, kEncoder = 3, kDecoder = 4 };
enum class ValueType : unsigned int { kUnsigned = 1 };
// NOLINTEND(performance-enum-size)

struct Utilization {
  unsigned int gpu;
  unsigned int memory;
};

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct MemoryParts {
  unsigned int version;
  unsigned long long total;
  unsigned long long reserved;
  unsigned long long free;
  unsigned long long used;
};
constexpr unsigned int kMemoryPartsVersion = sizeof(MemoryParts) | (2U << 24U);

struct Buffered {
  unsigned long long time_us;
  unsigned int value;  // One member of a union of eight bytes.
};

struct Pci {
  char short_address[16];
  unsigned int numbers[5];
  char address[32];
};

struct Attributes {
  unsigned int engines[6];
  unsigned int slices;
  unsigned int compute_slices;
  unsigned long long memory_mib;
};

struct Event {
  Device device;
  unsigned long long type;
  unsigned long long data;
  unsigned int gpu_instance;
  unsigned int compute_instance;
};
constexpr unsigned long long kXidEvent = 0x8;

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
constexpr unsigned int kGpmEngine = 1;
constexpr unsigned int kGpmSm = 2;
constexpr unsigned int kGpmOccupancy = 3;
constexpr unsigned int kGpmTensor = 5;
constexpr unsigned int kGpmMemory = 10;
constexpr unsigned int kGpmFp64 = 11;
constexpr unsigned int kGpmFp32 = 12;
constexpr unsigned int kGpmFp16 = 13;
constexpr unsigned int kGpmPcieSent = 20;
constexpr unsigned int kGpmPcieReceived = 21;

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
#define UNIDLE_NVML_FUNCTIONS(X)                                                                      \
  X(nvmlInit_v2, ())                                                                                  \
  X(nvmlDeviceGetCount_v2, (unsigned int*))                                                           \
  X(nvmlDeviceGetHandleByIndex_v2, (unsigned int, Device*))                                           \
  X(nvmlDeviceGetName, (Device, char*, unsigned int))                                                 \
  X(nvmlDeviceGetUUID, (Device, char*, unsigned int))                                                 \
  X(nvmlDeviceGetCudaComputeCapability, (Device, int*, int*))                                         \
  X(nvmlDeviceGetMigMode, (Device, unsigned int*, unsigned int*))                                     \
  X(nvmlDeviceGetUtilizationRates, (Device, Utilization*))                                            \
  X(nvmlDeviceGetMemoryInfo, (Device, Memory*))                                                       \
  X(nvmlDeviceGetPowerUsage, (Device, unsigned int*))                                                 \
  X(nvmlDeviceGetEnforcedPowerLimit, (Device, unsigned int*))                                         \
  X(nvmlDeviceGetCurrentClocksEventReasons, (Device, unsigned long long*))                            \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, (Device, unsigned long long*))                         \
  X(nvmlDeviceGetComputeRunningProcesses_v3, (Device, unsigned int*, Process*))                       \
  X(nvmlDeviceGetComputeRunningProcesses_v2, (Device, unsigned int*, Process*))                       \
  X(nvmlSystemGetDriverVersion, (char*, unsigned int))                                                \
  X(nvmlDeviceGetMinorNumber, (Device, unsigned int*))                                                \
  X(nvmlDeviceGetPciInfo_v3, (Device, Pci*))                                                          \
  X(nvmlDeviceGetSamples, (Device, Buffer, unsigned long long, ValueType*, unsigned int*, Buffered*)) \
  X(nvmlDeviceGetEncoderUtilization, (Device, unsigned int*, unsigned int*))                          \
  X(nvmlDeviceGetDecoderUtilization, (Device, unsigned int*, unsigned int*))                          \
  X(nvmlDeviceGetMemoryInfo_v2, (Device, MemoryParts*))                                               \
  X(nvmlDeviceGetClockInfo, (Device, Clock, unsigned int*))                                           \
  X(nvmlDeviceGetTemperature, (Device, Sensor, unsigned int*))                                        \
  X(nvmlDeviceGetPowerManagementLimit, (Device, unsigned int*))                                       \
  X(nvmlDeviceGetTotalEnergyConsumption, (Device, unsigned long long*))                               \
  X(nvmlDeviceGetPcieReplayCounter, (Device, unsigned int*))                                          \
  X(nvmlDeviceGetTotalEccErrors, (Device, EccKind, EccPeriod, unsigned long long*))                   \
  X(nvmlDeviceGetRemappedRows, (Device, unsigned int*, unsigned int*, unsigned int*, unsigned int*))  \
  X(nvmlDeviceGetGraphicsRunningProcesses_v3, (Device, unsigned int*, Process*))                      \
  X(nvmlDeviceGetGraphicsRunningProcesses_v2, (Device, unsigned int*, Process*))                      \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v3, (Device, unsigned int*, Process*))                    \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v2, (Device, unsigned int*, Process*))                    \
  X(nvmlDeviceGetMaxMigDeviceCount, (Device, unsigned int*))                                          \
  X(nvmlDeviceGetMigDeviceHandleByIndex, (Device, unsigned int, Device*))                             \
  X(nvmlDeviceGetGpuInstanceId, (Device, unsigned int*))                                              \
  X(nvmlDeviceGetAttributes_v2, (Device, Attributes*))                                                \
  X(nvmlEventSetCreate, (EventSet*))                                                                  \
  X(nvmlDeviceRegisterEvents, (Device, unsigned long long, EventSet))                                 \
  X(nvmlEventSetWait_v2, (EventSet, Event*, unsigned int))                                            \
  X(nvmlGpmMigSampleGet, (Device, unsigned int, Sample))                                              \
  X(nvmlGpmQueryDeviceSupport, (Device, GpmSupport*))                                                 \
  X(nvmlGpmSampleAlloc, (Sample*))                                                                    \
  X(nvmlGpmSampleFree, (Sample))                                                                      \
  X(nvmlGpmSampleGet, (Device, Sample))                                                               \
  X(nvmlGpmMetricsGet, (GpmRequest*))
