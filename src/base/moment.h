#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/time_reader.h"

namespace unidle {

// A time, "now", or how long before now, such as 7d. Nothing for an empty text. An error begins with `name`.
Result<Maybe<Time>> ParseMoment(std::string_view name, const std::string& text, TimeReader times, Time now);

}  // namespace unidle
