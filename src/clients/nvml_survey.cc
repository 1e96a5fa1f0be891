#include "clients/nvml_survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "base/amounts.h"
#include "clients/nvml_library.h"

namespace unidle {
namespace nvml {
namespace {

using enum DcgmField;

constexpr Code kUnknownError = 999;

// The two readings of GPM's counters between which it gives activity.
struct GpmPair {
  Sample earlier = nullptr;
  Sample later = nullptr;
  std::string subject;  // What `earlier` is of; empty if it holds nothing.
  std::chrono::steady_clock::time_point earlier_at;
};

struct Card {
  Device device = nullptr;
  DeviceSample names;
  bool has_gpm = false;
  std::optional<double> last_xid;  // Nothing where Xids cannot be had.
  unsigned int new_xids = 0;
  bool was_read = false;
  std::map<Buffer, unsigned long long> seen_until_us;
  std::map<std::optional<unsigned int>, GpmPair> gpm;  // By instance.
};

template <std::size_t kSize>
void Copy(std::string_view text, std::array<char, kSize>& into) {
  into = {};
  text.copy(into.data(), kSize - 1);
}

class CardReader {
 public:
  CardReader(const Functions& api, Card& card, GpmRequest& request) : api_(api), card_(card), request_(request) {}

  std::vector<DeviceSample> Read() {
    std::vector<DeviceSample> samples{card_.names};
    unsigned int mode = 0;
    unsigned int pending = 0;
    const Code mode_code = Note(Call(api_.nvmlDeviceGetMigMode, card_.device, &mode, &pending));
    const bool is_split = mode_code == kSuccess && mode == kMigEnabled;
    DcgmValues& values = samples[0].values;
    ReadMemory(card_.device, values);
    ReadPower(values);
    ReadErrors(values);
    if (is_split) {
      ReadInstances(samples);
    } else {
      ReadUtilization(values);
      ReadGpm(samples[0]);
      samples[0].lists_processes = AddProcesses(card_.device, samples[0]);
      // Only a whole card has utilization. Read as whole, a split one would spread an instance's work over all of it.
      const bool may_be_split = mode_code != kSuccess && mode_code != kUnsupported && mode_code != kNoSuchFunction;
      if (fatal_ == kSuccess && !values[kGpuUtil] && (may_be_split || !values[kMemoryUsed])) {
        fatal_ = may_be_split ? mode_code : kUnknownError;
      }
    }
    card_.was_read = true;
    if (fatal_ != kSuccess) {
      samples = {card_.names};
      samples[0].error = fatal_;
    }
    return samples;
  }

 private:
  Code Note(Code code) {
    for (const Code fatal : {kNotStarted, kDriverNotLoaded, kGpuLost, kResetRequired, kVersionMismatch}) {
      fatal_ = code == fatal ? code : fatal_;
    }
    return code;
  }

  template <typename Function, typename... Arguments>
  bool Ask(Function* function, Arguments... arguments) {
    return fatal_ == kSuccess && Note(Call(function, arguments...)) == kSuccess;
  }

  // For a function whose last parameter is its answer.
  template <typename T = unsigned int, typename Function, typename... Arguments>
  std::optional<double> Number(Function* function, Arguments... arguments) {
    T value = 0;
    return Ask(function, card_.device, arguments..., &value) ? std::optional(static_cast<double>(value)) : std::nullopt;
  }

  // The driver keeps several readings a second. Some GPUs add none while they rest. All are asked for, since their
  // times can follow a clock that is set back.
  std::optional<double> MeanSinceLastRead(Buffer buffer, unsigned int present) {
    std::array<Buffered, 512> entries{};
    unsigned int count = entries.size();
    ValueType type{};  // NOLINT(bugprone-invalid-enum-default-initialization): none, until the driver says.
    unsigned long long& seen_until = card_.seen_until_us[buffer];
    double sum = 0;
    int used = 0;
    if (Ask(api_.nvmlDeviceGetSamples, card_.device, buffer, 0ULL, &type, &count, entries.data()) &&
        type == ValueType::kUnsigned) {
      const unsigned long long from = count > 0 ? std::exchange(seen_until, 0) : seen_until;
      for (std::size_t i = 0; i < std::min<std::size_t>(count, entries.size()); ++i) {
        seen_until = std::max(seen_until, entries[i].time_us);
        if (card_.was_read && entries[i].time_us > from && entries[i].value <= 100) {
          sum += entries[i].value;
          ++used;
        }
      }
    }
    // Zeros in the buffer do not outvote a GPU that is busy now.
    if (sum > 0) {
      return sum / used;
    }
    return present <= 100 ? std::optional<double>(present) : std::nullopt;
  }

  void ReadUtilization(DcgmValues& values) {
    if (Utilization rates{}; Ask(api_.nvmlDeviceGetUtilizationRates, card_.device, &rates)) {
      values[kGpuUtil] = MeanSinceLastRead(Buffer::kGpu, rates.gpu);
      values[kMemoryUtil] = MeanSinceLastRead(Buffer::kMemory, rates.memory);
    }
    unsigned int percent = 0;
    unsigned int period_us = 0;
    if (Ask(api_.nvmlDeviceGetEncoderUtilization, card_.device, &percent, &period_us)) {
      values[kEncoderUtil] = MeanSinceLastRead(Buffer::kEncoder, percent);
    }
    if (Ask(api_.nvmlDeviceGetDecoderUtilization, card_.device, &percent, &period_us)) {
      values[kDecoderUtil] = MeanSinceLastRead(Buffer::kDecoder, percent);
    }
  }

  void ReadMemory(Device device, DcgmValues& values) {
    const auto mib = [](unsigned long long bytes) { return std::floor(static_cast<double>(bytes) / kMebibyte); };
    Memory memory{};
    if (MemoryParts parts{kMemoryPartsVersion}; Ask(api_.nvmlDeviceGetMemoryInfo_v2, device, &parts)) {
      memory = {parts.total, parts.free, parts.used};
      values[kMemoryReserved] = mib(parts.reserved);
    } else if (!Ask(api_.nvmlDeviceGetMemoryInfo, device, &memory)) {
      return;
    }
    if (memory.used <= memory.total) {
      values[kMemoryUsed] = mib(memory.used);
      values[kMemoryFree] = mib(memory.free);
      values[kMemoryTotal] = mib(memory.total);
    }
  }

  void ReadPower(DcgmValues& values) {
    const auto watts = [](std::optional<double> milli) { return milli ? std::optional(*milli / 1e3) : milli; };
    values[kPower] = watts(Number(api_.nvmlDeviceGetPowerUsage));
    values[kPowerLimit] = watts(Number(api_.nvmlDeviceGetPowerManagementLimit));
    values[kEnergy] = Number<unsigned long long>(api_.nvmlDeviceGetTotalEnergyConsumption);
    values[kTemperature] = Number(api_.nvmlDeviceGetTemperature, Sensor::kDie);
    values[kSmClock] = Number(api_.nvmlDeviceGetClockInfo, Clock::kSm);
    values[kMemoryClock] = Number(api_.nvmlDeviceGetClockInfo, Clock::kMemory);
    values[kClockReasons] = Number<unsigned long long>(api_.nvmlDeviceGetCurrentClocksEventReasons != nullptr
                                                           ? api_.nvmlDeviceGetCurrentClocksEventReasons
                                                           : api_.nvmlDeviceGetCurrentClocksThrottleReasons);
  }

  void ReadErrors(DcgmValues& values) {
    const auto ecc = [&](EccKind kind) {
      return Number<unsigned long long>(api_.nvmlDeviceGetTotalEccErrors, kind, EccPeriod::kSinceDriverLoad);
    };
    values[kCorrectedErrors] = ecc(EccKind::kCorrected);
    values[kUncorrectedErrors] = ecc(EccKind::kUncorrected);
    values[kPcieReplays] = Number(api_.nvmlDeviceGetPcieReplayCounter);
    unsigned int corrected = 0;
    unsigned int uncorrected = 0;
    unsigned int pending = 0;
    values[kRemapFailed] = Number(api_.nvmlDeviceGetRemappedRows, &corrected, &uncorrected, &pending);
    if (values[kRemapFailed]) {
      values[kRowsRemappedCorrectable] = corrected;
      values[kRowsRemappedUncorrectable] = uncorrected;
    }
  }

  void ReadGpm(DeviceSample& sample) {
    constexpr auto kMetrics = std::to_array<std::pair<unsigned int, DcgmField>>({{kGpmEngine, kEngineActive},
                                                                                 {kGpmSm, kSmActive},
                                                                                 {kGpmOccupancy, kSmOccupancy},
                                                                                 {kGpmTensor, kTensorActive},
                                                                                 {kGpmMemory, kDramActive},
                                                                                 {kGpmFp64, kFp64Active},
                                                                                 {kGpmFp32, kFp32Active},
                                                                                 {kGpmFp16, kFp16Active},
                                                                                 {kGpmPcieSent, kPcieSent},
                                                                                 {kGpmPcieReceived, kPcieReceived}});
    GpmPair& pair = card_.gpm[sample.instance];
    const auto has = [&](Sample& buffer) { return buffer != nullptr || Try(api_.nvmlGpmSampleAlloc, &buffer); };
    const auto now = std::chrono::steady_clock::now();
    // GPM's counters move every 100 ms.
    if (!card_.has_gpm || now - pair.earlier_at < std::chrono::milliseconds{110} || !has(pair.earlier) ||
        !has(pair.later)) {
      return;
    }
    const bool sampled = sample.instance ? Ask(api_.nvmlGpmMigSampleGet, card_.device, *sample.instance, pair.later)
                                         : Ask(api_.nvmlGpmSampleGet, card_.device, pair.later);
    // An instance's id is used again when the card is partitioned anew.
    const std::string subject = fmt::format("{}/{}", sample.profile.data(), sample.mig_uuids[0].data());
    request_.version = kGpmVersion;
    request_.count = kMetrics.size();
    request_.earlier = pair.earlier;
    request_.later = pair.later;
    for (std::size_t i = 0; i < kMetrics.size(); ++i) {
      request_.metrics[i] = {.id = kMetrics[i].first, .code = kUnknownError};
    }
    const bool read = sampled && pair.subject == subject && Ask(api_.nvmlGpmMetricsGet, &request_);
    for (std::size_t i = 0; read && i < kMetrics.size(); ++i) {
      const GpmMetric& metric = request_.metrics[i];
      const bool is_rate = kMetrics[i].second >= kPcieSent;
      if (metric.code == kSuccess && metric.value >= 0 && metric.value <= (is_rate ? 1e7 : 105)) {
        sample.values[kMetrics[i].second] = is_rate ? metric.value * kMebibyte : std::min(1.0, metric.value / 100);
      }
    }
    pair = {pair.later, pair.earlier, sampled ? subject : "", std::chrono::steady_clock::now()};
  }

  // False where the list is not whole.
  bool AddProcesses(Device device, DeviceSample& sample) {
    std::set<std::uint32_t> pids(sample.processes.begin(), std::ranges::find(sample.processes, 0U));
    const auto add = [&](auto* newer, auto* older) {
      std::array<Process, 512> processes{};
      unsigned int count = processes.size();
      Code code = Note(Call(newer != nullptr ? newer : older, device, &count, processes.data()));
      for (std::size_t i = 0; code == kSuccess && i < std::min<std::size_t>(count, processes.size()); ++i) {
        pids.insert(processes[i].pid);
      }
      return code == kNoSuchFunction ? kUnsupported : code;
    };
    bool is_whole =
        add(api_.nvmlDeviceGetComputeRunningProcesses_v3, api_.nvmlDeviceGetComputeRunningProcesses_v2) == kSuccess;
    for (const Code code :
         {add(api_.nvmlDeviceGetGraphicsRunningProcesses_v3, api_.nvmlDeviceGetGraphicsRunningProcesses_v2),
          add(api_.nvmlDeviceGetMPSComputeRunningProcesses_v3, api_.nvmlDeviceGetMPSComputeRunningProcesses_v2)}) {
      is_whole &= code == kSuccess || code == kUnsupported;
    }
    is_whole &= pids.erase(0) == 0 && pids.size() <= sample.processes.size();
    std::copy_n(pids.begin(), std::min(pids.size(), sample.processes.size()), sample.processes.begin());
    return is_whole;
  }

  // The name ends in "MIG 3g.20gb", or for a part of that instance in "MIG 1c.3g.20gb".
  std::string Profile(Device device) {
    DeviceSample::Text name{};
    Ask(api_.nvmlDeviceGetName, device, name.data(), kTextBytes - 1);
    std::string_view profile = name.data();
    if (const std::size_t at = profile.rfind("MIG "); at != std::string_view::npos) {
      profile.remove_prefix(at + 4);
      return std::string(profile.substr(profile.find("c.") == 1 ? 3 : 0));
    }
    Attributes sizes{};
    return Ask(api_.nvmlDeviceGetAttributes_v2, device, &sizes)
               ? fmt::format("{}g.{}gb", sizes.slices, (sizes.memory_mib + 1023) / 1024)
               : "";
  }

  // They are found anew each time, since they come and go. NVML lists compute instances, and DCGM GPU instances.
  void ReadInstances(std::vector<DeviceSample>& samples) {
    unsigned int most = 0;
    bool is_whole = Ask(api_.nvmlDeviceGetMaxMigDeviceCount, card_.device, &most);
    for (unsigned int i = 0; i < std::min(most, 64U); ++i) {
      Device device = nullptr;
      unsigned int id = 0;
      const Code code = Note(Call(api_.nvmlDeviceGetMigDeviceHandleByIndex, card_.device, i, &device));
      if (code != kSuccess || !Ask(api_.nvmlDeviceGetGpuInstanceId, device, &id)) {
        is_whole &= code == kNotFound;
        continue;
      }
      auto sample = std::ranges::find(samples, std::optional(id), &DeviceSample::instance);
      if (sample == samples.end()) {
        sample = samples.insert(sample, card_.names);
        sample->instance = id;
        sample->lists_processes = true;
        Copy(Profile(device), sample->profile);
        ReadMemory(device, sample->values);
      }
      auto* free = std::ranges::find(sample->mig_uuids, '\0', [](const auto& uuid) { return uuid[0]; });
      if (DeviceSample::Text uuid{};
          free != sample->mig_uuids.end() && Ask(api_.nvmlDeviceGetUUID, device, uuid.data(), kTextBytes - 1)) {
        Copy(uuid.data(), *free);
      }
      sample->lists_processes &= AddProcesses(device, *sample);
    }
    samples[0].lists_processes = is_whole;
    std::for_each(samples.begin() + 1, samples.end(), [&](DeviceSample& sample) { ReadGpm(sample); });
  }

  const Functions& api_;
  Card& card_;
  GpmRequest& request_;
  Code fatal_ = kSuccess;
};

}  // namespace
}  // namespace nvml

class NvmlSurvey::State {
 public:
  explicit State(const nvml::Functions& api) : api_(api) {
    nvml::Try(api_.nvmlDeviceGetCount_v2, &count_);
    nvml::Try(api_.nvmlEventSetCreate, &events_);
  }

  [[nodiscard]] int count() const { return static_cast<int>(std::min(count_, 256U)); }

  std::vector<DeviceSample> Read(int index) {
    nvml::Card& card = cards_[index];
    if (card.device == nullptr) {
      card.names = {.index = index};
      card.names.error = Attach(card);
      if (card.names.error != nvml::kSuccess) {
        return {card.names};
      }
    }
    std::vector<DeviceSample> samples = nvml::CardReader(api_, card, request_).Read();
    TakeEvents();
    samples[0].values[DcgmField::kXid] = card.last_xid;
    samples[0].new_xids = std::exchange(card.new_xids, 0);
    return samples;
  }

 private:
  nvml::Code Attach(nvml::Card& card) {
    using nvml::Try;
    constexpr unsigned int kSize = nvml::kTextBytes - 1;
    DeviceSample& names = card.names;
    nvml::Device device = nullptr;
    nvml::Code code = nvml::Call(api_.nvmlDeviceGetHandleByIndex_v2, static_cast<unsigned int>(names.index), &device);
    code = code == nvml::kSuccess ? nvml::Call(api_.nvmlDeviceGetUUID, device, names.uuid.data(), kSize) : code;
    if (code != nvml::kSuccess) {
      return code;
    }
    card.device = device;
    Try(api_.nvmlDeviceGetName, device, names.model.data(), kSize);
    Try(api_.nvmlSystemGetDriverVersion, names.driver_version.data(), kSize);
    if (unsigned int minor = 0; Try(api_.nvmlDeviceGetMinorNumber, device, &minor)) {
      names.minor = minor;
    }
    if (nvml::Pci pci{}; Try(api_.nvmlDeviceGetPciInfo_v3, device, &pci)) {
      std::ranges::copy(pci.address, names.pci_address.begin());
    }
    nvml::GpmSupport support{nvml::kGpmVersion, 0};
    card.has_gpm = Try(api_.nvmlGpmQueryDeviceSupport, device, &support) && support.supported != 0;
    if (events_ != nullptr && Try(api_.nvmlDeviceRegisterEvents, device, nvml::kXidEvent, events_)) {
      card.last_xid = 0;
    }
    return nvml::kSuccess;
  }

  void TakeEvents() {
    nvml::Event event{};
    for (int i = 0; i < 256 && events_ != nullptr && nvml::Try(api_.nvmlEventSetWait_v2, events_, &event, 0U); ++i) {
      for (auto& [index, card] : cards_) {
        if (card.device == event.device && event.type == nvml::kXidEvent) {
          card.last_xid = static_cast<double>(event.data);
          ++card.new_xids;
        }
      }
    }
  }

  nvml::Functions api_;
  unsigned int count_ = 0;
  nvml::EventSet events_ = nullptr;
  std::map<int, nvml::Card> cards_;
  nvml::GpmRequest request_{};
};

NvmlSurvey::NvmlSurvey(std::unique_ptr<State> state) : state_(std::move(state)) {}
NvmlSurvey::NvmlSurvey(NvmlSurvey&&) noexcept = default;
NvmlSurvey::~NvmlSurvey() = default;

Result<NvmlSurvey> NvmlSurvey::Open() {
  const nvml::Functions api = UNIDLE_TRY(nvml::Start());
  auto state = std::make_unique<State>(api);
  if (state->count() == 0) {
    return ExternalError("NVML shows no GPU");
  }
  return NvmlSurvey(std::move(state));
}

int NvmlSurvey::count() const { return state_->count(); }
std::vector<DeviceSample> NvmlSurvey::Read(int index) { return state_->Read(index); }

}  // namespace unidle
