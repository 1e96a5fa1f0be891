"""Our declarations of NVML, compiled against NVIDIA's own header."""

import subprocess

from servers import TOOLS

from support import ROOT, unavailable

STRUCTS = {
    ("Utilization", "nvmlUtilization_t"): {"gpu": "gpu", "memory": "memory"},
    ("Memory", "nvmlMemory_t"): {"total": "total", "free": "free", "used": "used"},
    ("MemoryParts", "nvmlMemory_v2_t"): {name: name for name in ("version", "total", "reserved", "free", "used")},
    ("Buffered", "nvmlSample_t"): {"time_us": "timeStamp", "value": "sampleValue.uiVal"},
    ("Pci", "nvmlPciInfo_t"): {"address": "busId"},
    ("Attributes", "nvmlDeviceAttributes_t"): {"slices": "gpuInstanceSliceCount", "memory_mib": "memorySizeMB"},
    ("Event", "nvmlEventData_t"): {"device": "device", "type": "eventType", "data": "eventData"},
    ("Process", "nvmlProcessInfo_v2_t"): {"pid": "pid", "used_memory": "usedGpuMemory"},
    ("GpmSupport", "nvmlGpmSupport_t"): {"version": "version", "supported": "isSupportedDevice"},
    ("GpmMetric", "nvmlGpmMetric_t"): {"id": "metricId", "code": "nvmlReturn", "value": "value", "names": "metricInfo"},
    ("GpmRequest", "nvmlGpmMetricsGet_t"): {
        "version": "version",
        "count": "numMetrics",
        "earlier": "sample1",
        "later": "sample2",
        "metrics[0]": "metrics[0]",
    },
}
CONSTANTS = [
    ("kSuccess", "NVML_SUCCESS"),
    ("kNotStarted", "NVML_ERROR_UNINITIALIZED"),
    ("kUnsupported", "NVML_ERROR_NOT_SUPPORTED"),
    ("kNotFound", "NVML_ERROR_NOT_FOUND"),
    ("kDriverNotLoaded", "NVML_ERROR_DRIVER_NOT_LOADED"),
    ("kNoSuchFunction", "NVML_ERROR_FUNCTION_NOT_FOUND"),
    ("kGpuLost", "NVML_ERROR_GPU_IS_LOST"),
    ("kResetRequired", "NVML_ERROR_RESET_REQUIRED"),
    ("kVersionMismatch", "NVML_ERROR_LIB_RM_VERSION_MISMATCH"),
    ("kMemoryPartsVersion", "nvmlMemory_v2"),
    ("kXidEvent", "nvmlEventTypeXidCriticalError"),
    ("Clock::kSm", "NVML_CLOCK_SM"),
    ("Clock::kMemory", "NVML_CLOCK_MEM"),
    ("Sensor::kDie", "NVML_TEMPERATURE_GPU"),
    ("EccKind::kCorrected", "NVML_MEMORY_ERROR_TYPE_CORRECTED"),
    ("EccKind::kUncorrected", "NVML_MEMORY_ERROR_TYPE_UNCORRECTED"),
    ("EccPeriod::kSinceDriverLoad", "NVML_VOLATILE_ECC"),
    ("Buffer::kGpu", "NVML_GPU_UTILIZATION_SAMPLES"),
    ("Buffer::kMemory", "NVML_MEMORY_UTILIZATION_SAMPLES"),
    ("Buffer::kEncoder", "NVML_ENC_UTILIZATION_SAMPLES"),
    ("Buffer::kDecoder", "NVML_DEC_UTILIZATION_SAMPLES"),
    ("ValueType::kUnsigned", "NVML_VALUE_TYPE_UNSIGNED_INT"),
    ("kGpmEngine", "NVML_GPM_METRIC_GRAPHICS_UTIL"),
    ("kGpmOccupancy", "NVML_GPM_METRIC_SM_OCCUPANCY"),
    ("kGpmFp16", "NVML_GPM_METRIC_FP16_UTIL"),
    ("kGpmPcieSent", "NVML_GPM_METRIC_PCIE_TX_PER_SEC"),
    ("kGpmPcieReceived", "NVML_GPM_METRIC_PCIE_RX_PER_SEC"),
    ("kTextBytes", "NVML_DEVICE_NAME_V2_BUFFER_SIZE"),
    ("kTextBytes", "NVML_DEVICE_UUID_V2_BUFFER_SIZE"),
    ("kMigEnabled", "NVML_DEVICE_MIG_ENABLE"),
    ("kPowerCap", "nvmlClocksEventReasonSwPowerCap"),
    ("kHardwareSlowdown", "nvmlClocksThrottleReasonHwSlowdown"),
    ("kSoftwareThermal", "nvmlClocksEventReasonSwThermalSlowdown"),
    ("kHardwareThermal", "nvmlClocksThrottleReasonHwThermalSlowdown"),
    ("kPowerBrake", "nvmlClocksThrottleReasonHwPowerBrakeSlowdown"),
    ("kGpmVersion", "NVML_GPM_METRICS_GET_VERSION"),
    ("kGpmVersion", "NVML_GPM_SUPPORT_VERSION"),
    ("kGpmSm", "NVML_GPM_METRIC_SM_UTIL"),
    ("kGpmTensor", "NVML_GPM_METRIC_ANY_TENSOR_UTIL"),
    ("kGpmMemory", "NVML_GPM_METRIC_DRAM_BW_UTIL"),
    ("kGpmFp64", "NVML_GPM_METRIC_FP64_UTIL"),
    ("kGpmFp32", "NVML_GPM_METRIC_FP32_UTIL"),
]
# Each of our types is mapped to NVIDIA's, and then each function's type must be theirs exactly.
PRELUDE = """
#include <cstddef>
#include <type_traits>
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include "clients/nvml_api.h"
using namespace unidle::nvml;
template <typename T> struct Theirs { using Type = T; };
template <typename T> struct Theirs<T*> { using Type = typename Theirs<T>::Type*; };
template <typename... T> struct Theirs<void(T...)> { using Type = nvmlReturn_t(typename Theirs<T>::Type...); };
#define MAP(ours, theirs) template <> struct Theirs<ours> { using Type = theirs; };
MAP(Device, nvmlDevice_t) MAP(Sample, nvmlGpmSample_t) MAP(EventSet, nvmlEventSet_t)
MAP(Clock, nvmlClockType_t) MAP(Sensor, nvmlTemperatureSensors_t) MAP(Buffer, nvmlSamplingType_t)
MAP(EccKind, nvmlMemoryErrorType_t) MAP(EccPeriod, nvmlEccCounterType_t) MAP(ValueType, nvmlValueType_t)
static_assert(sizeof(Code) == sizeof(nvmlReturn_t));
#define CHECK(name, parameters) static_assert(std::is_same_v<Theirs<void parameters>::Type, decltype(name)>, #name);
"""


def compiles(extra=""):
    header = next(TOOLS.glob("nvml/targets/*/include/nvml.h"), None) or unavailable("nvml.h is not installed")
    lines = [PRELUDE, *(f"static_assert(unsigned({ours}) == {theirs});" for ours, theirs in CONSTANTS)]
    for (ours, theirs), fields in STRUCTS.items():
        lines += [
            f"MAP({ours}, {theirs})",
            f"static_assert(sizeof({ours}) {'>=' if ours == 'GpmRequest' else '=='} sizeof({theirs}));",
        ]
        for a, b in fields.items():
            lines.append(
                f"static_assert(offsetof({ours}, {a}) == offsetof({theirs}, {b}) && sizeof({ours}{{}}.{a}) == sizeof({theirs}{{}}.{b}));"
            )
    command = ["g++", "-std=c++17", "-w", "-fsyntax-only", f"-I{header.parent}", f"-I{ROOT / 'src'}", "-xc++", "-"]
    source = "\n".join([*lines, "UNIDLE_NVML_FUNCTIONS(CHECK)", extra])
    return subprocess.run(command, input=source, capture_output=True, text=True, check=False).stderr


def test_the_declarations_match():
    assert compiles() == ""


def test_a_wrong_declaration_would_be_caught():
    assert "nvmlDeviceGetPowerUsage" in compiles("CHECK(nvmlDeviceGetPowerUsage, (Device, unsigned long long*))")
