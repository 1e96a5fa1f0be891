#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace unidle {

// Rewrites one YAML document as JSON, with every scalar a string, so that one reader serves both forms.
// Errors name `file` and a line, counted from `first_line`.
Result<std::string> YamlToJson(const std::string& yaml, std::string_view file, std::int64_t first_line = 1);

}  // namespace unidle
