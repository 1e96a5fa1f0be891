#pragma once

#include <optional>
#include <string_view>

namespace unidle {

// "500GB" is decimal. "64GiB", and "64G" as Slurm writes it, are binary. A unit is needed.
std::optional<double> ParseBytes(std::string_view text);

}  // namespace unidle
