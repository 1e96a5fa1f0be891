#pragma once

#include <string>
#include <string_view>

#include "base/input.h"
#include "base/input_limits.h"
#include "base/json.h"

namespace unidle {

// A whole JSON object from a file that people keep, with errors that name a line.
class JsonDocument {
 public:
  // The value lasts as long as this document.
  Result<Json> Read(Input& input, std::size_t most_bytes = limits::kMarkupBytes);
  // At the line where the key first stands, else at the first.
  [[nodiscard]] std::unexpected<Error> Fault(std::string_view key, std::string_view cause) const;

 private:
  [[nodiscard]] std::unexpected<Error> FaultAt(std::size_t offset, std::string_view cause) const;

  JsonParser parser_;
  std::string name_;
  std::string text_;
};

}  // namespace unidle
