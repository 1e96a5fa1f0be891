#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace unidle {

// What the agent reads, in the order of kDcgmFields and in DCGM's units.
enum class DcgmField : std::uint8_t {
  kGpuUtil,
  kMemoryUtil,
  kEncoderUtil,
  kDecoderUtil,
  kEngineActive,
  kSmActive,
  kSmOccupancy,
  kTensorActive,
  kDramActive,
  kFp64Active,
  kFp32Active,
  kFp16Active,
  kPcieSent,
  kPcieReceived,
  kMemoryUsed,
  kMemoryFree,
  kMemoryReserved,
  kMemoryTotal,
  kPower,  // From here on they are the card's, which its MIG instances repeat.
  kPowerLimit,
  kEnergy,
  kTemperature,
  kSmClock,
  kMemoryClock,
  kClockReasons,
  kPcieReplays,
  kCorrectedErrors,
  kUncorrectedErrors,
  kRowsRemappedCorrectable,
  kRowsRemappedUncorrectable,
  kRemapFailed,
  kXid,
};

struct DcgmFieldInfo {
  enum Kind : std::uint8_t { kMean, kLatest, kCounter };

  std::string_view name;
  Kind kind;
  std::string_view help;
};

constexpr auto kDcgmFields = std::to_array<DcgmFieldInfo>({
    {"DCGM_FI_DEV_GPU_UTIL", DcgmFieldInfo::kMean, "Time with a kernel running (in %)."},
    {"DCGM_FI_DEV_MEM_COPY_UTIL", DcgmFieldInfo::kMean, "Time with memory being read or written (in %)."},
    {"DCGM_FI_DEV_ENC_UTIL", DcgmFieldInfo::kMean, "Use of the video encoder (in %)."},
    {"DCGM_FI_DEV_DEC_UTIL", DcgmFieldInfo::kMean, "Use of the video decoder (in %)."},
    {"DCGM_FI_PROF_GR_ENGINE_ACTIVE", DcgmFieldInfo::kMean, "Share of time with any work running."},
    {"DCGM_FI_PROF_SM_ACTIVE", DcgmFieldInfo::kMean, "Share of SMs that were busy."},
    {"DCGM_FI_PROF_SM_OCCUPANCY", DcgmFieldInfo::kMean, "Resident warps, as a share of the most possible."},
    {"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", DcgmFieldInfo::kMean, "Share of time with tensor cores busy."},
    {"DCGM_FI_PROF_DRAM_ACTIVE", DcgmFieldInfo::kMean, "Share of memory bandwidth used."},
    {"DCGM_FI_PROF_PIPE_FP64_ACTIVE", DcgmFieldInfo::kMean, "Share of time with FP64 units busy."},
    {"DCGM_FI_PROF_PIPE_FP32_ACTIVE", DcgmFieldInfo::kMean, "Share of time with FP32 units busy."},
    {"DCGM_FI_PROF_PIPE_FP16_ACTIVE", DcgmFieldInfo::kMean, "Share of time with FP16 units busy."},
    {"DCGM_FI_PROF_PCIE_TX_BYTES", DcgmFieldInfo::kMean, "Sent over PCIe (in bytes a second)."},
    {"DCGM_FI_PROF_PCIE_RX_BYTES", DcgmFieldInfo::kMean, "Received over PCIe (in bytes a second)."},
    {"DCGM_FI_DEV_FB_USED", DcgmFieldInfo::kLatest, "Memory in use (in MiB)."},
    {"DCGM_FI_DEV_FB_FREE", DcgmFieldInfo::kLatest, "Free memory (in MiB)."},
    {"DCGM_FI_DEV_FB_RESERVED", DcgmFieldInfo::kLatest, "Memory kept by the driver (in MiB)."},
    {"DCGM_FI_DEV_FB_TOTAL", DcgmFieldInfo::kLatest, "All memory (in MiB)."},
    {"DCGM_FI_DEV_POWER_USAGE", DcgmFieldInfo::kMean, "Power drawn by the card (in W)."},
    {"DCGM_FI_DEV_POWER_MGMT_LIMIT", DcgmFieldInfo::kLatest, "The card's power limit (in W)."},
    {"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", DcgmFieldInfo::kCounter, "Energy since the driver was loaded (in mJ)."},
    {"DCGM_FI_DEV_GPU_TEMP", DcgmFieldInfo::kLatest, "Temperature of the die (in C)."},
    {"DCGM_FI_DEV_SM_CLOCK", DcgmFieldInfo::kLatest, "Clock of the SMs (in MHz)."},
    {"DCGM_FI_DEV_MEM_CLOCK", DcgmFieldInfo::kLatest, "Clock of the memory (in MHz)."},
    {"DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", DcgmFieldInfo::kLatest, "Why clocks are lowered, as NVML's bits."},
    {"DCGM_FI_DEV_PCIE_REPLAY_COUNTER", DcgmFieldInfo::kCounter, "PCIe retries."},
    {"DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", DcgmFieldInfo::kCounter, "Corrected memory errors since the driver was loaded."},
    {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", DcgmFieldInfo::kCounter,
     "Uncorrected memory errors since the driver was loaded."},
    {"DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", DcgmFieldInfo::kCounter, "Rows replaced after corrected errors."},
    {"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", DcgmFieldInfo::kCounter, "Rows replaced after uncorrected errors."},
    {"DCGM_FI_DEV_ROW_REMAP_FAILURE", DcgmFieldInfo::kLatest, "1 if a row could not be replaced."},
    {"DCGM_FI_DEV_XID_ERRORS", DcgmFieldInfo::kLatest, "The last Xid error since the agent started, or 0."},
});
static_assert(kDcgmFields.size() == static_cast<std::size_t>(DcgmField::kXid) + 1);

struct DcgmValues {
  std::array<std::optional<double>, kDcgmFields.size()> all;

  std::optional<double>& operator[](DcgmField field) { return all[static_cast<std::size_t>(field)]; }
  const std::optional<double>& operator[](DcgmField field) const { return all[static_cast<std::size_t>(field)]; }
};

// A card or one of its MIG instances, since it was last read. It has no pointers, so that it can be sent from one
// process to another as it is.
struct DeviceSample {
  using Text = std::array<char, 96>;

  int index = 0;
  std::optional<unsigned int> minor;
  Text uuid{};  // This and the next three are the card's.
  Text model{};
  Text pci_address{};
  Text driver_version{};

  std::optional<unsigned int> instance;  // A GPU instance's id.
  Text profile{};
  // Of its compute instances, which are what a pod is given.
  std::array<std::array<char, 64>, 8> mig_uuids{};

  unsigned int error = 0;  // NVML's code. If set, only the names and Xids hold.
  DcgmValues values;
  unsigned int new_xids = 0;
  bool lists_processes = false;
  std::array<std::uint32_t, 512> processes{};  // Ended by 0.
};

}  // namespace unidle
