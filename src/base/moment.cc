#include "base/moment.h"

#include "base/escape.h"
#include "base/text.h"

namespace unidle {

Result<Maybe<Time>> ParseMoment(std::string_view name, const std::string& text, TimeReader times, Time now) {
  if (text.empty()) {
    return Maybe<Time>();
  }
  if (text == "now") {
    return Maybe<Time>(now);
  }
  if (const auto time = times.Parse(text)) {
    return Maybe<Time>(time);
  }
  if (const auto ago = IsLetter(text.back()) ? ParseDuration(text) : std::nullopt) {
    return Maybe<Time>(now - *ago);
  }
  return InputError(std::string(name) + " " + Quoted(text) +
                    ": write a time such as 2026-01-31 or 2026-01-31T08:00:00Z, or how long ago, such as 7d");
}

}  // namespace unidle
