#include "model/anonymize.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

namespace unidle {
namespace {

// Slurm's ids are bare numbers, which name nobody. Any other id may hold a name, as a pod's does.
bool IsSlurmId(std::string_view id) { return id.find_first_not_of("0123456789_+[]-,:%") == std::string_view::npos; }

template <typename Get, typename Set>
void Replace(const std::vector<History*>& histories, std::string_view prefix, Get get, Set set) {
  std::unordered_map<std::string, double> hours;
  for (const History* history : histories) {
    for (const Run& run : history->runs) {
      if (const std::string text(get(*history, run)); !text.empty()) {
        hours[text] += run.end ? ToGpus(run.gpus) * Hours(run.held().length()) : 0;
      }
    }
  }
  std::vector<std::pair<double, std::string>> ranked;
  ranked.reserve(hours.size());
  for (const auto& [text, amount] : hours) {
    ranked.emplace_back(-std::round(amount * 1e3), text);
  }
  std::ranges::sort(ranked);
  std::unordered_map<std::string, std::string> replacement;
  for (const auto& [amount, text] : ranked) {
    replacement.emplace(text, fmt::format("{}-{}", prefix, replacement.size() + 1));
  }
  for (History* history : histories) {
    for (Run& run : history->runs) {
      if (const std::string text(get(*history, run)); !text.empty()) {
        set(*history, run, replacement[text]);
      }
    }
  }
}

}  // namespace

void Anonymize(const std::vector<History*>& histories) {
  // A queue or partition is often named after the team that owns it.
  std::set<std::string> owners;
  for (const History* history : histories) {
    for (const Run& run : history->runs) {
      if (run.partition != Name::kNone) {
        owners.insert({history->Text(run.user), history->Text(run.account)});
      }
    }
  }
  for (History* history : histories) {
    const auto hide = [&](Name& partition) {
      const auto owner = partition == Name::kNone ? owners.end() : owners.find(history->Text(partition));
      if (owner != owners.end()) {
        partition = history->names->Intern(fmt::format("partition-{}", std::distance(owners.begin(), owner)));
      }
    };
    for (Run& run : history->runs) {
      hide(run.partition);
    }
    for (Node& node : history->nodes) {
      std::ranges::for_each(node.partitions, hide);
    }
  }
  for (const auto& entry :
       {std::pair("user", &Run::user), std::pair("account", &Run::account), std::pair("name", &Run::name)}) {
    Name Run::* const field = entry.second;
    Replace(
        histories, entry.first,
        [&](const History& history, const Run& run) { return std::string_view(history.Text(run.*field)); },
        [&](History& history, Run& run, const std::string& text) { run.*field = history.names->Intern(text); });
  }
  Replace(
      histories, "job",
      [](const History&, const Run& run) { return IsSlurmId(run.id) || run.unnamed ? std::string_view() : run.id; },
      [](History&, Run& run, const std::string& text) { run.id = text; });
}

}  // namespace unidle
