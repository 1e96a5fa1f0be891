#include "live/budgets.h"

namespace unidle::live {

const std::vector<const kube::Budget*>& Budgets::Covering(const Tenant& tenant) {
  const auto [entry, is_new] = covering_.try_emplace(&tenant);
  const Pod& pod = *tenant.pod;
  const Mirror::Table<kube::Budget>& all = books_.mirror().All<kube::Budget>();
  for (auto next = is_new ? all.lower_bound(pod.name_space + "/") : all.end();
       next != all.end() && next->second->name_space == pod.name_space; ++next) {
    if (next->second->pods.Matches(pod.labels)) {
      entry->second.push_back(next->second.get());
    }
  }
  return entry->second;
}

bool Budgets::Allow(const std::vector<const Tenant*>& evicted) {
  std::map<const kube::Budget*, int> counts;
  for (const Tenant* tenant : evicted) {
    const std::vector<const kube::Budget*>& budgets = Covering(*tenant);
    // The API server evicts no pod that has two.
    if (budgets.size() > 1) {
      return false;
    }
    if (!budgets.empty()) {
      ++counts[budgets[0]];
    }
  }
  if (counts.empty()) {
    return true;
  }
  for (const Tenant* leaver : books_.leavers()) {
    for (const kube::Budget* budget : Covering(*leaver)) {
      if (counts.contains(budget) && !leaver->pod->deleted &&
          std::ranges::count(budget->disrupted, leaver->pod->name) == 0) {
        ++counts[budget];
      }
    }
  }
  return std::ranges::all_of(counts, [](const auto& entry) { return entry.second <= entry.first->allowed; });
}

}  // namespace unidle::live
