#include "controller/reclaim/rules.h"

#include <fnmatch.h>

#include <algorithm>

namespace unidle::reclaim {
namespace {

bool Fits(const std::string& pattern, const std::string& text, int flags) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), flags) == 0;
}

}  // namespace

bool Scope::Matches(const Part& part, bool in_any_case) const {
  const int flags = in_any_case ? FNM_CASEFOLD : 0;
  const auto allows = [&](const std::vector<std::string>& patterns, const std::string& text) {
    return patterns.empty() || std::ranges::any_of(patterns, [&](const auto& each) { return Fits(each, text, flags); });
  };
  const auto has = [&](const auto& wanted) {
    const auto found = part.labels.find(wanted.first);
    return found != part.labels.end() && Fits(wanted.second, found->second, flags);
  };
  return (kinds.empty() || std::ranges::count(kinds, part.kind) > 0) && allows(partitions, part.partition) &&
         allows(accounts, part.account) && allows(users, part.user) && allows(qos, part.qos) &&
         allows(names, part.name) && std::ranges::all_of(labels, has);
}

const Rule* Rules::For(const Job& job) const {
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return std::ranges::all_of(job.parts, [&](const Part& part) {
      return rule.scope.Matches(part) && (part.kind != Kind::kServing || !rule.scope.kinds.empty());
    });
  });
  return found == rules.end() ? nullptr : &*found;
}

bool Rules::Exempts(const Job& job) const {
  return std::ranges::any_of(exempt, [&](const Scope& scope) {
    return std::ranges::any_of(job.parts, [&](const Part& part) { return scope.Matches(part, true); });
  });
}

}  // namespace unidle::reclaim
