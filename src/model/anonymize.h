#pragma once

#include "model/history.h"

namespace unidle {

// Replaces user, account and job names with numbered ones, in order of GPU-hours. A number cannot be turned back into
// its name by trying names, as a hash could. Histories that are given together get the same numbers.
void Anonymize(const std::vector<History*>& histories);

}  // namespace unidle
