#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/error.h"
#include "base/input.h"
#include "base/text.h"

namespace unidle {

// One object's text. `list` is the key of the array that it came from; empty for a top-level object.
struct JsonPiece {
  std::string_view list;
  std::string_view text;
  std::int64_t line = 0;
};

// Cuts a stream of JSON values into objects that can be parsed one at a time, so that memory does not follow the
// file's size. The objects of a top-level array, and of arrays under the keys `lists` (at most two levels down),
// come one by one. The object around them follows, with those arrays emptied.
Status SplitJson(Input& input, Words lists, const std::function<Status(const JsonPiece&)>& visit);

}  // namespace unidle
