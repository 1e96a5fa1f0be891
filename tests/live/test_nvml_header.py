"""Our declarations of NVML, compiled against NVIDIA's own header."""

import subprocess

from servers import TOOLS

from support import ROOT, unavailable

STRUCTS = {
    ("Utilization", "nvmlUtilization_t"): {"gpu": "gpu", "memory": "memory"},
    ("Memory", "nvmlMemory_t"): {"total": "total", "free": "free", "used": "used"},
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
MAP(Device, nvmlDevice_t) MAP(Sample, nvmlGpmSample_t)
static_assert(sizeof(Code) == sizeof(nvmlReturn_t));
#define CHECK(name, parameters) static_assert(std::is_same_v<Theirs<void parameters>::Type, decltype(name)>, #name);
"""


def compiles(extra=""):
    header = next(TOOLS.glob("nvml/targets/*/include/nvml.h"), None) or unavailable("nvml.h is not installed")
    lines = [PRELUDE, *(f"static_assert({ours} == {theirs});" for ours, theirs in CONSTANTS)]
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
