#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace unidle {

// A value that knows where it was written.
struct YamlNode {
  enum class Type : std::uint8_t { kScalar, kList, kMap };

  Type type = Type::kScalar;
  std::string key;  // In its map.
  std::string text;
  std::vector<YamlNode> items;
  std::int64_t line = 0;
};

// Reads a file of one document and at most 1 MiB.
Result<YamlNode> ReadYamlFile(const std::string& path);

// Rewrites one YAML document as JSON, with every scalar a string, so that one reader serves both forms.
// Errors name `file` and a line, counted from `first_line`.
Result<std::string> YamlToJson(const std::string& yaml, std::string_view file, std::int64_t first_line = 1);

}  // namespace unidle
