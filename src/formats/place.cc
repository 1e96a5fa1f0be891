#include "formats/place.h"

#include <algorithm>
#include <map>

#include "base/input_limits.h"
#include "formats/spread.h"
#include "model/host_list.h"

namespace unidle {
namespace {

using Parts = std::vector<std::pair<std::uint32_t, GpuUnits>>;

class Placer {
 public:
  Placer(History& history, Notes& notes) : history_(history), notes_(notes) {}

  Status Place(Run& run) {
    const std::vector<std::uint32_t>& nodes = UNIDLE_TRY(NodesOf(run.nodes)).get();
    Convert(run, nodes.empty() ? nullptr : &history_.nodes[nodes[0]]);
    if (run.detail) {
      FitSlots(run);
    }
    if (nodes.empty() || !run.start) {
      return {};
    }
    parts_.clear();
    for (const std::uint32_t node : nodes) {
      parts_.emplace_back(node, nodes.size() == 1 ? run.gpus : 0);
    }
    if (nodes.size() > 1 && !SplitBySlots(run)) {
      for (auto& [node, room] : parts_) {
        room = history_.nodes[node].listed ? history_.nodes[node].gpus : run.gpus;
      }
      if (SpreadEvenly(run.gpus, parts_) && run.gpus > 0) {
        spread_by_guess_.push_back(&run);
      }
    }
    history_.Place(run, parts_);
    return {};
  }

  [[nodiscard]] const std::vector<const Run*>& spread_by_guess() const { return spread_by_guess_; }

 private:
  Result<std::reference_wrapper<const std::vector<std::uint32_t>>> NodesOf(Name list) {
    if (expanded_.size() <= IndexOf(list)) {
      expanded_.resize(history_.names->size());
    }
    std::vector<std::uint32_t>& nodes = expanded_[IndexOf(list)];
    if (nodes.empty() && list != Name::kNone) {
      for (const std::string& host : ExpandHostList(history_.Text(list)).value_or(std::vector{history_.Text(list)})) {
        nodes.push_back(history_.NodeNamed(history_.names->Intern(host)));
      }
      if (history_.nodes.size() > limits::kNodes) {
        return InputError("the input names more than the limit of 200,000 nodes");
      }
    }
    return std::cref(nodes);
  }

  // A job that has no node yet is sized by the nodes that could take it, at the largest share among them.
  GpuUnits ShareAnywhere(const Run& run) {
    const auto [entry, is_new] = anywhere_.try_emplace(std::pair(run.counted_in, run.wanted_model), 0);
    for (const Node& node : is_new ? std::span(history_.nodes) : std::span<Node>()) {
      if (run.wanted_model == Name::kNone || std::ranges::count(node.offers, run.wanted_model, &CardSet::model) > 0) {
        entry->second = std::max(entry->second, UnitShare(node, run.counted_in));
      }
    }
    return entry->second;
  }

  [[nodiscard]] std::optional<double> CardMemoryMib(const Node* node) const {
    if (node != nullptr && node->listed) {
      return node->gpu_memory_mib;
    }
    std::optional<double> largest;
    for (const Node& each : history_.nodes) {
      largest = std::max(largest, each.gpu_memory_mib);
    }
    return largest;
  }

  void Convert(Run& run, const Node* node) {
    if (run.counted_in == GpuCount::kUnknown) {
      return;
    }
    if (run.counted_in != GpuCount::kCards && run.gpus > 0) {
      GpuUnits share = 0;
      if (run.counted_in == GpuCount::kMemoryMib) {
        const double card_mib = CardMemoryMib(node).value_or(0);
        run.gpus =
            card_mib > 0 ? std::max(ToUnits(ToGpus(run.gpus) / card_mib), run.detail ? run.detail->least_gpus : 0) : 0;
        share = card_mib > 0 ? kGpu : 0;
      } else {
        share = node != nullptr ? UnitShare(*node, run.counted_in) : ShareAnywhere(run);
      }
      if (share == 0 && run.counted_in <= GpuCount::kMigInstances) {
        share = kGpu;
      }
      if (share == 0) {
        notes_.Warn(
            "shares_unknown",
            "jobs that hold shards, MPS or a memory fraction are left out, since only the node list gives their size",
            run.id);
        run.gpus = 0;
        run.counted_in = GpuCount::kUnknown;
        return;
      }
      if (share != kGpu) {
        run.gpus = ToUnits(ToGpus(run.gpus) * ToGpus(share));
      }
    }
    run.counted_in = GpuCount::kCards;
  }

  // Slots that name a card count a whole one each until the run's true size is known.
  static void FitSlots(Run& run) {
    GpuUnits total = 0;
    for (const Slot& slot : run.slots()) {
      total += slot.gpus;
    }
    if (total <= run.gpus) {
      return;
    }
    for (Slot& slot : run.Detail().slots) {
      slot.gpus = run.gpus / std::ssize(run.slots());
    }
  }

  bool SplitBySlots(const Run& run) {
    GpuUnits total = 0;
    for (auto& [node, gpus] : parts_) {
      for (const Slot& slot : run.slots()) {
        gpus += slot.node == history_.nodes[node].name ? slot.gpus : 0;
      }
      total += gpus;
    }
    return total == run.gpus;
  }

  History& history_;
  Notes& notes_;
  std::vector<std::vector<std::uint32_t>> expanded_;  // By the host list's name.
  std::map<std::pair<GpuCount, Name>, GpuUnits> anywhere_;
  Parts parts_;
  std::vector<const Run*> spread_by_guess_;
};

// A reservation pod holds a card on behalf of fractions. It is cut into pieces that hold only what they leave over.
void ShareReservedCards(History& history) {
  std::map<Name, std::vector<std::size_t>> holders_on;
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    if (history.runs[i].holds_for_fractions && history.runs[i].start) {
      holders_on[history.runs[i].nodes].push_back(i);
    }
  }
  if (holders_on.empty()) {
    return;
  }
  std::map<Name, std::vector<std::size_t>> tenants_on;
  for (std::size_t i = 0; i < history.runs.size(); ++i) {
    const Run& run = history.runs[i];
    if (run.start && !run.holds_for_fractions && run.gpus > 0 && (run.gpus % kGpu != 0 || !run.slots().empty())) {
      tenants_on[run.nodes].push_back(i);
    }
  }
  for (auto& [node, holders] : holders_on) {
    // The pods of a node are taken together: the pieces go to the first holder that is present.
    std::ranges::sort(holders, {}, [&](std::size_t i) { return history.runs[i].id; });
    std::map<Time, GpuUnits> tenant_changes;
    for (const std::size_t i : tenants_on[node]) {
      tenant_changes[history.runs[i].held().from] += history.runs[i].gpus;
      tenant_changes[history.runs[i].held().to] -= history.runs[i].gpus;
    }
    std::vector<Run> originals;
    for (const std::size_t i : holders) {
      originals.push_back(history.runs[i]);
      tenant_changes[history.runs[i].held().from];
      tenant_changes[history.runs[i].held().to];
      history.runs[i].copies = 0;
    }
    GpuUnits tenants = 0;
    for (auto at = tenant_changes.begin(); std::next(at) != tenant_changes.end(); ++at) {
      tenants += at->second;
      GpuUnits unassigned = tenants;
      for (const Run& original : originals) {
        if (!original.held().Contains(at->first)) {
          continue;
        }
        Run piece = original;
        piece.gpus -= std::min(unassigned, original.gpus);
        unassigned -= original.gpus - piece.gpus;
        piece.eligible = piece.start = at->first;
        if (std::next(at)->first != kDistantFuture) {
          piece.end = std::next(at)->first;
        }
        history.Place(piece, Parts{{history.PlacementsOf(original)[0].node, piece.gpus}});
        history.runs.push_back(std::move(piece));
      }
    }
  }
  std::erase_if(history.runs, [](const Run& run) { return run.copies == 0; });
}

}  // namespace

GpuUnits UnitShare(const Node& node, GpuCount unit) {
  if (unit == GpuCount::kShards) {
    return node.shard_share;
  }
  if (unit == GpuCount::kMpsShares) {
    return node.mps_share;
  }
  if (node.gpus == 0) {
    return 0;
  }
  return unit == GpuCount::kMigInstances ? node.instance_share : node.device_share;
}

Status PlaceRuns(History& history, Notes& notes) {
  Placer placer(history, notes);
  std::size_t placements = 0;
  for (const Run& run : history.runs) {
    placements += run.nodes == Name::kNone ? 0 : run.node_count;
  }
  if (placements > limits::kPlacements) {
    return InputError("the jobs' node lists add up to more than the limit of 20,000,000 names; audit a shorter period");
  }
  history.placements.reserve(placements);
  for (Run& run : history.runs) {
    UNIDLE_TRY(placer.Place(run));
  }
  RespreadAroundOthers(placer.spread_by_guess(), history);
  ShareReservedCards(history);
  return {};
}

}  // namespace unidle
