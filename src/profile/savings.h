#pragma once

#include <string>
#include <vector>

#include "model/diagnosis.h"

// How large a finding must be, and what its fix is taken to give back. docs/diagnoses.md gives the reasons.
namespace unidle::profile {

constexpr double kLeastStall = 0.05;
// Every eager program launches and runs some Python, so these must be larger to be worth a change.
constexpr double kLeastHostStall = 0.10;

// A fix can give back all of a stall at best. It mostly moves the work elsewhere, or uncovers the next limit.
constexpr Saving FromStall(double sure, double most) { return {std::max(0.0, sure) / 3, std::clamp(most, 0.0, 1.0)}; }

// Kernels with this share of the time become between `least` and `most` times as fast. Where the GPU already waits for
// the host, faster kernels may only wait longer.
constexpr Saving FromSpeedUp(double share, double least, double most, double idle) {
  return {std::max(0.0, share * (1 - 1 / least) - idle), share * (1 - 1 / most)};
}

Evidence Percent(std::string key, double ratio, std::string text);
// By the low end of the saving and then by the high end, so that what is sure comes before what might be.
void SortFindings(std::vector<Diagnosis>& findings);

}  // namespace unidle::profile
