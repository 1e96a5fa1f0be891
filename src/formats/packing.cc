#include "formats/packing.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>

#include "base/escape.h"
#include "base/input_limits.h"
#include "formats/table/strict_table.h"

namespace unidle {
namespace {

using placement::kUnbounded;
using placement::kWhole;

constexpr std::int64_t kMostAmount = 1'000'000'000'000;
constexpr std::size_t kMostPods = 5'000'000;
constexpr std::size_t kMostInGang = 4096;
constexpr std::size_t kMostModels = 1000;
constexpr std::size_t kMostReaches = 10'000;

std::uint32_t Number(std::map<std::string, std::uint32_t, std::less<>>& known, std::string_view text) {
  return known.try_emplace(std::string(text), known.size()).first->second;
}

class Reader {
 public:
  explicit Reader(PackingProblem& problem) : problem_(problem) {}

  Status ReadNodes(const std::string& path) {
    const Words gpu_names = {"gpu", "gpus"};
    Input input = UNIDLE_TRY(Input::Open(path));
    StrictTable table =
        UNIDLE_TRY(StrictTable::From(std::move(input), gpu_names, "sn,cpu_milli,memory_mib,gpu,model for the nodes"));
    const auto name = table.Find({"sn", "node", "name"});
    const auto cpus = table.Find({"cpu_milli"});
    const auto memory = table.Find({"memory_mib"});
    const auto gpus = table.Find(gpu_names);
    const auto model = table.Find({"model", "gpu_model"});
    const auto rack = table.Find({"rack"});
    WarnIfMissing(cpus && memory, path);
    std::map<std::string, std::uint32_t, std::less<>> racks;
    std::set<std::string> seen;
    std::size_t cards = 0;
    while (UNIDLE_TRY(table.Next())) {
      const std::string& text = problem_.node_names.emplace_back(RepairUtf8(table.Text(name)));
      if (text.empty() || !seen.insert(text).second) {
        return table.Fault(text.empty() ? "the node has no name in a column sn"
                                        : "node " + Quoted(text) + " is listed twice");
      }
      placement::MachineSpec& spec = problem_.nodes.emplace_back();
      spec.millicpus = UNIDLE_TRY(table.Whole(cpus, kMostAmount, cpus ? std::nullopt : std::optional(kUnbounded)));
      spec.memory_mib = UNIDLE_TRY(table.Whole(memory, kMostAmount, memory ? std::nullopt : std::optional(kUnbounded)));
      spec.gpus = static_cast<int>(UNIDLE_TRY(table.Whole(gpus, 256, std::nullopt)));
      spec.kind = Number(models_, table.Text(model));
      spec.rack = Number(racks, table.Text(rack));
      spec.mig_slices = placement::MigSlicesOf(table.Text(model));
      cards += static_cast<std::size_t>(spec.gpus);
      if (seen.size() > limits::kNodes || cards > limits::kDevices || models_.size() > kMostModels) {
        return table.Fault("past the limit of 200,000 nodes, a million GPUs or 1,000 models");
      }
    }
    if (cards == 0) {
      return table.Fault("no node has a GPU");
    }
    std::vector<std::uint32_t> all(models_.size());
    std::iota(all.begin(), all.end(), 0);
    ReachOf(all);
    return {};
  }

  Result<std::vector<PodGroup>> ReadPods(const std::string& path) {
    const Words gpu_names = {"num_gpu", "num_gpus"};
    const auto open = [&]() -> Result<StrictTable> {
      return StrictTable::From(UNIDLE_TRY(Input::Open(path)), gpu_names,
                               "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec for the pods");
    };
    // Counting the rows takes a fifth of the time of keeping them, and none of the gigabyte.
    if (std::error_code ignored; path != "-" && std::filesystem::is_regular_file(path, ignored)) {
      StrictTable rows = UNIDLE_TRY(open());
      for (std::size_t count = 0; rows.Next().value_or(false); ++count) {
        if (count == kMostPods) {
          return rows.Fault("past the limit of 5 million pods");
        }
      }
    }
    StrictTable table = UNIDLE_TRY(open());
    const PodColumns columns{table.Find({"cpu_milli"}), table.Find({"memory_mib"}), table.Find(gpu_names),
                             table.Find({"gpu_milli"}), table.Find({"gpu_spec"}),   table.Find({"mig_profile"})};
    const auto name = table.Find({"name", "pod"});
    const auto gang = table.Find({"gang"});
    WarnIfMissing(columns.cpus && columns.memory, path);
    std::vector<PodGroup> groups;
    std::map<std::string, std::size_t, std::less<>> gangs;
    while (UNIDLE_TRY(table.Next())) {
      PodGroup group;
      if (!table.Text(gang).empty()) {
        const auto [entry, is_new] = gangs.try_emplace(std::string(table.Text(gang)), groups.size());
        if (!is_new) {
          std::swap(group, groups[std::exchange(entry->second, groups.size())]);
        }
      }
      const placement::Need need = UNIDLE_TRY(ReadNeed(table, columns));
      const auto size = [](const placement::Need& n) { return std::pair(n.gpu_milli(), n); };
      const auto at = std::ranges::upper_bound(group.gang.members, size(need), std::greater(), size);
      group.names.insert(group.names.begin() + (at - group.gang.members.begin()),
                         name ? RepairUtf8(table.Text(name)) : std::to_string(groups.size()));
      group.gang.members.insert(at, need);
      if (groups.size() >= kMostPods || group.names.size() > kMostInGang || problem_.reaches.size() > kMostReaches) {
        return table.Fault("past the limit of 5 million pods, 4,096 in a gang, or 10,000 lists of models");
      }
      groups.push_back(std::move(group));
    }
    std::erase_if(groups, [](const PodGroup& group) { return group.names.empty(); });
    if (groups.empty()) {
      return table.Fault("there are no pods");
    }
    return groups;
  }

 private:
  struct PodColumns {
    StrictTable::Column cpus, memory, gpus, milli, models, mig;
  };

  void WarnIfMissing(bool present, const std::string& path) {
    if (!present) {
      problem_.notes.Warn("resources_missing", "without a cpu_milli or memory_mib column, that resource limits nothing",
                          path);
    }
  }

  placement::ReachId ReachOf(const std::vector<std::uint32_t>& kinds) {
    const auto [entry, is_new] = reach_ids_.try_emplace(kinds, problem_.reaches.size());
    if (is_new) {
      problem_.reaches.push_back(kinds);
    }
    return entry->second;
  }

  placement::ReachId ReachOfModels(std::string_view list) {
    std::set<std::uint32_t> kinds;
    for (const std::string_view model : Split(list, '|')) {
      if (const auto found = models_.find(Trim(model)); found != models_.end()) {
        kinds.insert(found->second);
      } else {
        problem_.notes.Warn("model_not_in_cluster", "pods name GPU models that no node has; names must match exactly",
                            model);
      }
    }
    return ReachOf({kinds.begin(), kinds.end()});
  }

  Result<placement::Need> ReadNeed(const StrictTable& table, const PodColumns& columns) {
    placement::Need need;
    need.millicpus = UNIDLE_TRY(table.Whole(columns.cpus, kMostAmount, 0));
    need.memory_mib = UNIDLE_TRY(table.Whole(columns.memory, kMostAmount, 0));
    need.gpus = static_cast<int>(UNIDLE_TRY(table.Whole(columns.gpus, placement::kMostCards, std::nullopt)));
    need.milli = need.gpus == 0 ? 0 : static_cast<int>(UNIDLE_TRY(table.Whole(columns.milli, kWhole, kWhole)));
    const std::string_view models = table.Text(columns.models);
    need.reach = models.empty() ? placement::kEverywhere : ReachOfModels(models);
    if (const std::string_view text = table.Text(columns.mig); !text.empty()) {
      const auto profile = FindMigProfile(text, models);
      need.mig = profile ? placement::ShapeOf(*profile) : placement::MigShape::kNone;
      if (need.mig == placement::MigShape::kNone || need.gpus != 1) {
        return table.Fault("mig_profile " + Quoted(text) + ": write a profile such as 3g.20gb, with num_gpu 1");
      }
      need.milli = placement::RuleOf(need.mig).milli();
    }
    if (need.gpus > 0 && need.milli == 0) {
      return table.Fault("the pod asks for GPUs, and gpu_milli is 0; write 1000 for whole cards");
    }
    return need;
  }

  PackingProblem& problem_;
  std::map<std::string, std::uint32_t, std::less<>> models_;
  std::map<std::vector<std::uint32_t>, placement::ReachId> reach_ids_;
};

}  // namespace

placement::Fleet PackingProblem::MakeFleet(const std::vector<std::uint32_t>& order) const {
  std::vector<placement::MachineSpec> specs = nodes;
  for (std::size_t i = 0; i < order.size(); ++i) {
    specs[i] = nodes[order[i]];
  }
  placement::Fleet fleet(std::move(specs));
  for (const std::vector<std::uint32_t>& kinds : reaches) {
    fleet.Reach(kinds);
  }
  return fleet;
}

Result<PackingProblem> ReadPackingProblem(const std::string& nodes, const std::string& pods, const std::string& mix) {
  PackingProblem problem;
  Reader reader(problem);
  UNIDLE_TRY(reader.ReadNodes(nodes));
  if (!mix.empty()) {
    problem.mix = UNIDLE_TRY(reader.ReadPods(mix));
  }
  problem.pods = UNIDLE_TRY(reader.ReadPods(pods));
  return problem;
}

}  // namespace unidle
