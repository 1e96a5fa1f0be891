#include "profile/savings.h"

namespace unidle::profile {

Evidence Percent(std::string key, double ratio, std::string text) {
  return {std::move(key) + "_percent", ratio * 100, std::move(text)};
}

void SortFindings(std::vector<Diagnosis>& findings) {
  std::ranges::stable_sort(findings, std::greater(), [](const Diagnosis& finding) {
    const Saving saving = finding.saving.value_or(Saving{});
    return std::pair(saving.low, saving.high);
  });
}

}  // namespace unidle::profile
