#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace unidle::server {

// The parameters of a request. One with an empty value is one that was not given.
class Query {
 public:
  // Refuses a name that is not `known`, and any but `account` twice.
  static Result<Query> Parse(std::string_view text, Words known);

  [[nodiscard]] std::string Text(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> All(std::string_view name) const;  // Sorted, and each once.
  // The index of its value; 0 if there is none.
  [[nodiscard]] Result<std::size_t> Choice(std::string_view name, Words choices) const;
  [[nodiscard]] Result<std::size_t> Count(std::string_view name, std::int64_t otherwise, std::int64_t most) const;
  // The same for any order and spelling of the same parameters.
  [[nodiscard]] std::string Key() const;

 private:
  std::vector<std::pair<std::string, std::string>> values_;  // Sorted.
};

}  // namespace unidle::server
