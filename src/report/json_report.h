#pragma once

#include <map>
#include <string>

#include "advice/audit.h"

namespace unidle {

// docs/output.md describes the keys. `planted_gpu_hours` is the demo's own answer sheet, and is left out when empty.
std::string JsonReport(const Audit& audit, const std::map<std::string, double, std::less<>>& planted_gpu_hours = {});
// The findings alone, with what they rest on.
std::string FindingsJson(const Audit& audit);

}  // namespace unidle
