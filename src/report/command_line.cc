#include "report/command_line.h"

#include "base/escape.h"
#include "base/text.h"

namespace unidle {

std::string FlagsForShell(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    const auto [flag, value] = Cut(word, '=');
    const bool splits = word.starts_with("--") && !value.empty() && !value.starts_with('-');
    quoted.push_back(splits ? ForShell(flag) + " " + ForShell(value) : ForShell(word));
  }
  return Join(quoted, " ");
}

}  // namespace unidle
