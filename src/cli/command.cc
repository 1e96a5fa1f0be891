#include "cli/command.h"

#include <algorithm>

namespace unidle::cli {

std::vector<std::string> GivenWords(const std::vector<Option>& options) {
  std::vector<std::string> words;
  for (const Option& option : options) {
    if (!IsGiven(option)) {
      continue;
    }
    if (!option.takes_value()) {
      words.push_back(option.name);
      continue;
    }
    for (const std::string& value : option.repeats() ? *std::get<std::vector<std::string>*>(option.target)
                                                     : std::vector{*std::get<std::string*>(option.target)}) {
      words.push_back(option.is_flag() ? option.name + "=" + value : value);
    }
  }
  return words;
}

std::vector<std::string> GroupsOf(const std::vector<Option>& options) {
  std::vector<std::string> groups;
  for (const Option& option : options) {
    if (std::ranges::count(groups, option.group) == 0) {
      groups.push_back(option.group);
    }
  }
  return groups;
}

}  // namespace unidle::cli
