#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace unidle {

// Expands Slurm's notation, as in "n[001-003,7],rack[1-2]-m[1-2]". Refuses a list past the limit before building it.
Result<std::vector<std::string>> ExpandHostList(std::string_view list);
// The same checks, without building the names.
Result<std::size_t> CountHosts(std::string_view list);
// The other way. Order is not kept.
std::string CompressHostList(const std::vector<std::string>& hosts);

}  // namespace unidle
