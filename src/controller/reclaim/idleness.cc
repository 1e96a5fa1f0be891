#include "controller/reclaim/idleness.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "base/text.h"

namespace unidle::reclaim {
namespace {

using Sample = RawSeries::Sample;
using State = Idleness::State;

// Without the samples that only repeat the one before.
Samples Changes(Samples samples) {
  const auto repeats = std::ranges::unique(samples, {}, &Sample::value);
  samples.erase(repeats.begin(), repeats.end());
  return samples;
}

bool HasMig(const Host& host, std::string_view card = {}) {
  return std::ranges::any_of(host.devices, [&](const auto& each) {
    return !each.second.instance.empty() && (card.empty() || each.second.card == card);
  });
}

// Without what had ended by then, such as a card that was replaced or an exporter that was removed.
Host Since(Host host, Time from) {
  const auto has_ended = [&](const Samples& samples) { return samples.empty() || samples.back().time < from; };
  std::erase_if(host.devices, [&](const auto& device) {
    return std::ranges::all_of(device.second.held, [&](const auto& each) { return has_ended(each.second); });
  });
  if (has_ended(host.sampled)) {
    host.sampled.clear();
    std::erase_if(host.read, [&](const auto& each) { return has_ended(each.second); });
  }
  return host;
}

class Meter {
 public:
  Meter(const Readings& readings, const Rules& rules, const Rule& rule, Span span)
      : readings_(readings), rules_(rules), rule_(rule), span_(span) {
    evidence_.from = span.from;
    evidence_.last_sample = kDistantFuture;
  }

  Idleness Judge(const Job& job) {
    for (const Part& part : job.parts) {
      JudgeGpus(part);
      if (rule_.check_cpu) {
        JudgeCpu(part);
      }
    }
    if (gpus_.empty()) {
      Note(State::kUnknown, "no GPU of its own was found in the telemetry");
    }
    evidence_.gpus.assign(gpus_.begin(), gpus_.end());
    evidence_.method = Join({methods_.begin(), methods_.end()}, ",");
    if (notes_.empty()) {
      return {.state = State::kIdle, .evidence = evidence_};
    }
    return {.state = notes_.begin()->first, .why = notes_.begin()->second};
  }

 private:
  struct Place {
    const Seat* seat;
    const std::string* name;
    const Host* host;
  };

  void Note(State state, const std::string& why) { notes_.try_emplace(state, why); }

  // From the last sample at or before the span's start, so that no moment of the span lies before the first.
  [[nodiscard]] std::span<const Sample> InSpan(const Samples& samples) const {
    auto first = std::ranges::upper_bound(samples, span_.from, {}, &Sample::time);
    if (first != samples.begin() && span_.from - std::prev(first)->time <= rules_.max_gap) {
      first = std::ranges::lower_bound(samples, std::prev(first)->time, {}, &Sample::time);
    }
    return {first, samples.end()};
  }

  // Empty where the samples cover the span.
  [[nodiscard]] std::string Hole(const Samples& all) const {
    const std::span<const Sample> samples = InSpan(all);
    if (all.empty()) {
      return "has no samples";
    }
    if (span_.to - all.back().time > rules_.max_gap || all.back().time <= span_.from) {
      return "has no sample since " + FormatIso(all.back().time);
    }
    for (std::size_t i = 1; i < samples.size(); ++i) {
      if (samples[i].time - samples[i - 1].time > rules_.max_gap) {
        return fmt::format("has no sample for {} after {}", FormatDuration(samples[i].time - samples[i - 1].time),
                           FormatIso(samples[i - 1].time));
      }
    }
    return samples[0].time > span_.from ? "has samples only since " + FormatIso(samples[0].time) : "";
  }

  void Require(const Samples& all, const std::string& what) {
    if (const std::string hole = Hole(all); !hole.empty()) {
      Note(State::kUnknown, what + " " + hole);
      return;
    }
    const std::span<const Sample> samples = InSpan(all);
    for (std::size_t i = 1; i < samples.size(); ++i) {
      evidence_.longest_gap = std::max(evidence_.longest_gap, samples[i].time - samples[i - 1].time);
    }
    evidence_.last_sample = std::min(evidence_.last_sample, samples.back().time);
  }

  static std::string NameOf(const Place& place, const Device& device) {
    return fmt::format("GPU {}{}{} of {}", device.index, device.instance.empty() ? "" : "/", device.instance,
                       *place.name);
  }

  // dcgm-exporter can go on serving its last readings when it has lost DCGM. Even an idle card uses energy.
  void RequireChange(const Samples& energy, const std::string& what) {
    for (std::size_t first = 0, i = 0; i < energy.size(); ++i) {
      first = energy[i].value == energy[first].value ? first : i;
      if (energy[i].time > span_.from && energy[i].time - energy[first].time > rules_.max_gap) {
        Note(State::kUnknown, fmt::format("dcgm-exporter kept repeating its readings of {} from {}", what,
                                          FormatIso(energy[first].time)));
        return;
      }
    }
  }

  [[nodiscard]] Samples ActivityOf(const Device& device) const {
    Samples all;
    std::ranges::merge(InSpan(device.percent), InSpan(device.video), std::back_inserter(all), {}, &Sample::time,
                       &Sample::time);
    return all;
  }

  void RequireDevice(const Place& place, const Device& device) {
    // A card that is cut into instances has no readings of its own to trust.
    if (device.instance.empty() && HasMig(*place.host, device.card)) {
      return;
    }
    Require(device.percent, NameOf(place, device));
    if (const auto read = place.host->read.find(device.card); read != place.host->read.end()) {
      Require(read->second, NameOf(place, device));
    }
    if (const auto energy = place.host->energy.find(device.card); energy != place.host->energy.end()) {
      RequireChange(energy->second, NameOf(place, device));
    }
    evidence_.samples += std::ssize(InSpan(device.percent));
    gpus_.insert(*place.name + "/" + device.card + (device.instance.empty() ? "" : "/" + device.instance));
  }

  // Whoever keeps a shared GPU busy, it is not idle.
  void JudgeOwn(const Place& place, const Device& device) {
    RequireDevice(place, device);
    const Samples activity = ActivityOf(device);
    const Sample* last_busy = nullptr;
    for (const Sample& sample : activity) {
      last_busy = sample.value >= rule_.busy_gpu_percent ? &sample : last_busy;
      evidence_.peak_gpu_percent = std::max(evidence_.peak_gpu_percent, sample.value);
    }
    if (last_busy != nullptr) {
      Note(State::kGpuBusy,
           fmt::format("{} was at {:.0f}% at {}", NameOf(place, device), last_busy->value, FormatIso(last_busy->time)));
    }
  }

  // The series of one scrape share its time, so the label and the count must be of that very moment.
  static bool IsAnothers(const Part& part, const Host& host, const Device& device, Time time) {
    const auto at = [&](const Samples& samples) { return std::ranges::equal_range(samples, time, {}, &Sample::time); };
    const auto counts = host.unattributed.find(device.card);
    return counts != host.unattributed.end() && !at(counts->second).empty() &&
           std::ranges::all_of(at(counts->second), [](const Sample& each) { return each.value == 0; }) &&
           std::ranges::any_of(
               device.held, [&](const auto& each) { return each.first.IsOtherThan(part) && !at(each.second).empty(); });
  }

  // Where a second exporter shows the card, its samples are explained by the agent's on either side of them.
  [[nodiscard]] bool IsExplained(const Part& part, const Host& host, const Device& device, Time time) const {
    const auto read = host.read.find(device.card);
    if (read == host.read.end() || std::ranges::binary_search(read->second, time, {}, &Sample::time)) {
      return IsAnothers(part, host, device, time);
    }
    const auto explains = [&](const Sample& near) {
      return std::chrono::abs(near.time - time) <= rules_.max_gap && IsAnothers(part, host, device, near.time);
    };
    const auto after = std::ranges::upper_bound(read->second, time, {}, &Sample::time);
    return after != read->second.begin() && explains(*std::prev(after)) &&
           (after == read->second.end() || explains(*after));
  }

  void JudgeDoubtful(const Part& part, const Place& place, const Device& device) {
    for (const Sample& sample : ActivityOf(device)) {
      if (sample.value < rule_.busy_gpu_percent) {
        continue;
      }
      if (!IsExplained(part, *place.host, device, sample.time)) {
        Note(State::kUnknown, fmt::format("{} was busy at {}, and nothing shows that to be another job's work",
                                          NameOf(place, device), FormatIso(sample.time)));
        return;
      }
    }
  }

  [[nodiscard]] bool IsLabelled(const Part& part, const Device& device) const {
    return std::ranges::any_of(device.held, [&](const auto& each) {
      return each.first.Is(part) && !each.second.empty() && each.second.back().time >= span_.from;
    });
  }

  static bool IsIndexed(const Place& place, const Device& device) {
    return std::ranges::any_of(place.seat->indexes, [&](int index) { return std::to_string(index) == device.index; });
  }

  void JudgeByIndexes(const Place& place) {
    methods_.insert("indexes");
    for (const int index : place.seat->indexes) {
      int found = 0;
      for (const auto& [key, device] : place.host->devices) {
        if (device.index == std::to_string(index)) {
          ++found;
          JudgeOwn(place, device);
        }
      }
      if (found != 1) {
        Note(State::kUnknown, fmt::format("the telemetry of {} has {} GPUs with index {}", *place.name, found, index));
      }
    }
  }

  // Any GPU of the node could be the job's.
  void JudgeByNode(const Part& part, const Place& place) {
    methods_.insert("node");
    std::set<std::string_view> cards;
    for (const auto& [key, device] : place.host->devices) {
      cards.insert(device.card);
      RequireDevice(place, device);
      JudgeDoubtful(part, place, device);
      for (const Sample& sample : InSpan(device.percent)) {
        if (sample.value < rule_.busy_gpu_percent) {
          evidence_.peak_gpu_percent = std::max(evidence_.peak_gpu_percent, sample.value);
        }
      }
    }
    const auto expected = std::max<std::int64_t>(place.seat->node_cards, std::ssize(place.host->read));
    if (place.seat->node_cards == 0) {
      Note(State::kUnknown, fmt::format("no label names its GPUs, and how many {} has is not known", *place.name));
    } else if (std::ssize(cards) < expected) {
      Note(State::kUnknown, fmt::format("no label names its GPUs, and only {} of the {} on {} have telemetry",
                                        cards.size(), expected, *place.name));
    } else if (place.seat->indexes.empty() && HasMig(*place.host)) {
      Note(State::kUnknown, fmt::format("no label names its MIG instances on {}", *place.name));
    }
  }

  std::vector<Place> PlacesOf(const Part& part) {
    std::vector<Place> places;
    for (const Seat& seat : part.seats) {
      const std::size_t before = places.size();
      for (const auto& [name, host] : readings_.hosts) {
        if (IsHostOf(name, seat) && !hosts_.emplace_back(Since(host, span_.from)).devices.empty()) {
          places.push_back({&seat, &name, &hosts_.back()});
        }
      }
      if (part.devices > 0 && places.size() == before) {
        Note(State::kUnknown,
             fmt::format("there is no GPU telemetry from {} since {}", seat.names[0], FormatIso(span_.from)));
      }
      if (places.size() > before + 1 && part.name_space.empty()) {
        Note(State::kUnknown, "several hosts in the telemetry could be " + seat.names[0]);
      }
    }
    return places;
  }

  // Returns how many devices name the part.
  std::int64_t JudgeLabelled(const Part& part, const Place& place) {
    // An agent that hangs could go on serving its last readings.
    if (!place.host->sampled.empty()) {
      Require(Changes(place.host->sampled), "the agent on " + *place.name);
    }
    std::int64_t count = 0;
    for (const auto& [key, device] : place.host->devices) {
      if (IsLabelled(part, device)) {
        JudgeOwn(place, device);
        count += device.instance.empty() && HasMig(*place.host, device.card) ? 0 : 1;
      } else if (IsIndexed(place, device)) {
        JudgeDoubtful(part, place, device);
      }
    }
    return count;
  }

  void JudgeGpus(const Part& part) {
    const std::vector<Place> places = PlacesOf(part);
    std::vector<std::int64_t> labelled;
    std::set<std::string> distinct;
    for (const Place& place : places) {
      labelled.push_back(JudgeLabelled(part, place));
      for (const auto& [key, device] : place.host->devices) {
        if (IsLabelled(part, device) && (!device.instance.empty() || !HasMig(*place.host, device.card))) {
          distinct.insert(place.seat->names[0] + "/" + key);
        }
      }
    }
    for (std::size_t i = 0; i < places.size() && part.devices > 0; ++i) {
      const std::vector<int>& indexes = places[i].seat->indexes;
      if (rules_.trust_gpu_indexes && !indexes.empty() && !HasMig(*places[i].host)) {
        JudgeByIndexes(places[i]);
      } else if (std::ssize(distinct) >= part.devices && labelled[i] >= std::ssize(indexes)) {
        methods_.insert("labels");
      } else {
        JudgeByNode(part, places[i]);
      }
    }
  }

  [[nodiscard]] double PeakCores(const Samples& all) const {
    const std::span<const Sample> samples = InSpan(all);
    double peak = 0;
    for (std::size_t i = 1; i < samples.size(); ++i) {
      const double used = samples[i].value - (samples[i].value < samples[i - 1].value ? 0 : samples[i - 1].value);
      peak = std::max(peak, used / std::max(Seconds(samples[i].time - samples[i - 1].time), 1e-3));
    }
    return peak;
  }

  void JudgeCpuAt(const Part& part, const Seat& seat) {
    const Samples none;
    const Samples* whole = &none;
    double whole_peak = 0;
    std::map<std::string_view, double> container_peaks;
    std::map<std::string_view, const Samples*> covered;
    for (const CpuCounter& counter : readings_.cpu) {
      if (!counter.holder.Is(part) || (!counter.host.empty() && !IsHostOf(counter.host, seat))) {
        continue;
      }
      double& peak = counter.container.empty() ? whole_peak : container_peaks[counter.container];
      peak = std::max(peak, PeakCores(counter.seconds));
      if (counter.container.empty()) {
        whole = Hole(*whole).empty() ? whole : &counter.seconds;
      } else if (counter.container != "POD" && Hole(counter.seconds).empty()) {
        covered[counter.container] = &counter.seconds;
      }
    }
    double sum = 0;
    for (const auto& [name, peak] : container_peaks) {
      sum += peak;
    }
    const std::string where = part.name_space.empty() ? "on " + seat.names[0] : "in " + part.label;
    const double peak = std::max(whole_peak, sum);
    evidence_.peak_cpu_cores = std::max(evidence_.peak_cpu_cores.value_or(0), peak);
    if (peak >= rule_.busy_cpu_cores) {
      Note(State::kCpuBusy, fmt::format("it used up to {:.2f} CPU cores {}", peak, where));
    }
    if (std::ssize(covered) < std::max(part.containers, 1)) {
      covered = {{"", whole}};
    }
    for (const auto& [name, samples] : covered) {
      Require(*samples, "its CPU use " + where);
    }
  }

  void JudgeCpu(const Part& part) {
    for (const Seat& seat : part.seats) {
      JudgeCpuAt(part, seat);
    }
  }

  const Readings& readings_;
  const Rules& rules_;
  const Rule& rule_;
  Span span_;
  std::deque<Host> hosts_;
  Evidence evidence_;
  std::set<std::string> gpus_;
  std::set<std::string> methods_;
  std::map<State, std::string> notes_;  // The first of each kind.
};

}  // namespace

Idleness Measure(const Job& job, const Readings& readings, const Rules& rules, const Rule& rule, Span span) {
  return Meter(readings, rules, rule, span).Judge(job);
}

}  // namespace unidle::reclaim
