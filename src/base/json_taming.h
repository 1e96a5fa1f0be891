#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace unidle {

// Stands, as a string, for each value that was left out.
constexpr std::string_view kTamedValue = "unidle could not read this value";

// Parses a document in which others' values are passed along unread. Where a huge number, half a surrogate pair or deep
// nesting would fail the whole of it, only that value is lost.
Result<Json> ParseTamed(JsonParser& parser, std::string_view text);

}  // namespace unidle
