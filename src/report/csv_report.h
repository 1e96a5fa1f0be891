#pragma once

#include <optional>
#include <string>

#include "advice/audit.h"

namespace unidle {

// A row for the total and for each group, or for the groups of one dimension. An unknown amount is an empty cell.
std::string CsvReport(const Audit& audit, std::optional<Dimension> only);

}  // namespace unidle
