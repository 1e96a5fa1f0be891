#include "formats/spread.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace unidle {
namespace {

// The GPUs in use on one node, from each moment on.
class Load {
 public:
  void Add(Span span, GpuUnits gpus) {
    if (span.empty()) {
      return;
    }
    const auto end = Cut(span.to);
    for (auto step = Cut(span.from); step != end; ++step) {
      step->second += gpus;
    }
  }

  [[nodiscard]] GpuUnits Peak(Span span) const {
    GpuUnits peak = 0;
    for (auto step = std::prev(steps_.upper_bound(span.from)); step != steps_.end() && step->first < span.to; ++step) {
      peak = std::max(peak, step->second);
    }
    return peak;
  }

 private:
  std::map<Time, GpuUnits>::iterator Cut(Time time) {
    return steps_.try_emplace(time, std::prev(steps_.upper_bound(time))->second).first;
  }

  std::map<Time, GpuUnits> steps_{{Time::min(), 0}};
};

}  // namespace

bool SpreadEvenly(GpuUnits gpus, std::vector<std::pair<std::uint32_t, GpuUnits>>& parts) {
  const GpuUnits step = gpus % kGpu == 0 ? kGpu : 1;
  std::ranges::stable_sort(parts, {}, [](const auto& part) { return part.second; });
  auto left = std::ssize(parts);
  bool spare = false;
  for (auto& [node, amount] : parts) {
    const GpuUnits room = amount / step * step;
    amount = left == 1 ? gpus : std::min(room, gpus / step / left * step);
    spare |= amount < room;
    gpus -= amount;
    --left;
  }
  return spare;
}

void RespreadAroundOthers(std::vector<const Run*> runs, History& history) {
  std::map<std::uint32_t, Load> loads;
  for (const Run* run : runs) {
    for (const Placement& part : history.PlacementsOf(*run)) {
      if (history.nodes[part.node].listed) {
        loads[part.node];
      }
    }
  }
  if (loads.empty()) {
    return;
  }
  const std::unordered_set<const Run*> guessed(runs.begin(), runs.end());
  const auto add = [&](const Run& run) {
    for (const Placement& part : history.PlacementsOf(run)) {
      if (const auto load = loads.find(part.node); load != loads.end() && part.gpus > 0) {
        load->second.Add(run.held(), part.gpus);
      }
    }
  };
  for (const Run& run : history.runs) {
    if (!guessed.contains(&run)) {
      add(run);
    }
  }
  std::ranges::sort(runs, {}, [](const Run* run) { return std::tie(run->start, run->id); });
  for (const Run* run : runs) {
    std::vector<std::pair<std::uint32_t, GpuUnits>> parts;
    GpuUnits room = 0;
    for (const Placement& part : history.PlacementsOf(*run)) {
      const auto load = loads.find(part.node);
      parts.emplace_back(part.node,
                         load == loads.end()
                             ? run->gpus
                             : std::max<GpuUnits>(history.nodes[part.node].gpus - load->second.Peak(run->held()), 0));
      room += parts.back().second;
    }
    if (room >= run->gpus) {
      SpreadEvenly(run->gpus, parts);
      for (std::size_t i = 0; i < parts.size(); ++i) {
        Placement& part = history.placements[run->first_placement + i];
        std::tie(part.node, part.gpus) = parts[i];
      }
    }
    add(*run);
  }
}

}  // namespace unidle
