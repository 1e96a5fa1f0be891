#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/time.h"
#include "model/gpu.h"
#include "model/sample_store.h"

namespace unidle {

enum class Metric : std::uint8_t {
  kGpuUtil,  // This and the next five are ratios from 0 to 1.
  kEngineActive,
  kSmActive,
  kSmOccupancy,
  kTensorActive,
  kDramActive,
  kMemoryUsedMib,
  kMemoryFreeMib,
  kMemoryTotalMib,
  kPowerW,
  kPowerLimitW,
  kEnergyJ,    // A counter.
  kXid,        // The last error's code.
  kEccErrors,  // A counter of uncorrectable errors.
  kOther,      // Shows only that the GPU was there, and who held it.
};
constexpr std::size_t kMetricCount = static_cast<std::size_t>(Metric::kOther) + 1;

constexpr bool IsRatio(Metric metric) { return metric <= Metric::kDramActive; }

// Under this much kernel time a GPU counts as running nothing; DCGM reports traces on cards at rest.
constexpr double kAnyKernel = 0.01;

// What a source says about the GPU that a reading is from. Any part may be missing.
struct DeviceLabels {
  std::string uuid;
  std::vector<std::string> hosts;  // Best first.
  bool host_is_file_name = false;
  int index = -1;
  std::string instance;  // A MIG instance's id.
  std::string profile;
  std::string model;
  GpuUnits share = 0;  // Of an instance whose profile is not named.
};

// The job or pod that a series is labelled with.
struct Holder {
  std::string id;  // As a Run has it.
  std::string account;
  std::string name;
  std::set<std::uint32_t> devices;
};

// A card, or one MIG instance of it.
struct Device {
  std::uint32_t card = 0;
  bool is_instance = false;
  GpuUnits share = kGpu;
  std::array<std::optional<std::uint32_t>, kMetricCount> tracks{};
  std::vector<std::pair<Metric, Sample>> untimed;  // One for each metric and holder.

  [[nodiscard]] std::vector<Sample> Untimed(Metric metric) const;
};

struct Card {
  std::string key;
  std::string uuid;
  std::set<std::pair<std::size_t, std::string>> hosts;  // With their rank, so best first.
  bool host_is_file_name = false;
  int index = -1;
  std::string model;
  std::map<std::string, std::uint32_t> devices;  // By instance; "" is the card itself.
};

// Every GPU reading of the input, keyed so that a card counts once however many series show it.
class Telemetry {
 public:
  static constexpr std::uint32_t kNoHolder = 0;

  struct Series {
    std::uint32_t device = 0;
    Metric metric = Metric::kOther;
    std::uint32_t holder = kNoHolder;
  };

  // Nothing once the limit on devices is reached.
  std::optional<std::uint32_t> FindDevice(const DeviceLabels& labels);
  std::uint32_t FindHolder(std::uint32_t device, std::string_view account, std::string_view name);
  // Call for a series whose labels could have named a pod, and did not.
  void NoteEmptyHolderLabel() { has_empty_holder_label_ = true; }
  // False, and nothing stored, for a value that no GPU can have given.
  bool Add(const Series& series, Maybe<Time> time, double value);

  [[nodiscard]] const std::vector<Card>& cards() const { return cards_; }
  [[nodiscard]] const std::vector<Device>& devices() const { return devices_; }
  [[nodiscard]] const std::vector<Holder>& holders() const { return holders_; }
  [[nodiscard]] const SampleStore& store() const { return store_; }

  static double Value(Metric metric, const Sample& sample);

  [[nodiscard]] Span Extent(const Device& device) const;
  [[nodiscard]] bool IsHistory() const { return is_history_; }  // Some series has readings at two times.
  [[nodiscard]] bool IsSnapshot() const { return has_untimed_ || (!devices_.empty() && !IsHistory()); }
  [[nodiscard]] bool has_conflicting_untimed() const { return has_conflicting_untimed_; }
  // Whether the labels tell held GPUs from free ones. Labels that stay empty while kernels run do not.
  [[nodiscard]] bool ShowsAllocation() const {
    return holders_.size() > 1 || (has_empty_holder_label_ && !ran_kernels_);
  }

 private:
  std::vector<Card> cards_;
  std::vector<Device> devices_;
  std::vector<Holder> holders_{Holder()};
  std::unordered_map<std::string, std::uint32_t> card_by_key_;
  std::map<std::string, std::uint32_t> holder_by_id_;
  SampleStore store_;

  bool is_history_ = false;
  bool has_untimed_ = false;
  bool has_conflicting_untimed_ = false;
  bool has_empty_holder_label_ = false;
  bool ran_kernels_ = false;
};

}  // namespace unidle
