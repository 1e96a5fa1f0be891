#pragma once

#include <string>

#include "advice/audit.h"

namespace unidle {

// One page that needs no other file and no network.
std::string HtmlReport(const Audit& audit);

}  // namespace unidle
