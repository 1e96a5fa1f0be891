#include "cli/typos.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"

namespace unidle::cli {
namespace {

constexpr std::size_t kLongestWord = 64;

// How many letters must be added, dropped, changed, or swapped with the next.
std::size_t Edits(std::string_view a, std::string_view b) {
  std::vector table(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& edits = table[i][j] = std::max(i, j);
      if (i > 0 && j > 0) {
        edits =
            std::min({table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      }
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        edits = std::min(edits, table[i - 2][j - 2] + 1);
      }
    }
  }
  return table[a.size()][b.size()];
}

// A name is near if a few edits lead to it, or else if the word is a part of it. Empty if none is.
std::string Nearest(std::string_view word, const std::vector<std::string>& names) {
  const std::string typed = Squash(word.substr(0, kLongestWord));
  std::pair<std::size_t, std::string> best(kLongestWord, "");
  for (const std::string& name : names) {
    const std::string letters = Squash(name);
    const std::size_t edits = Edits(typed, letters);
    const bool is_slip = 3 * edits <= typed.size();
    if (edits < best.first && (is_slip || (typed.size() >= 3 && letters.contains(typed)))) {
      best = {edits, name};
    }
  }
  return best.second;
}

}  // namespace

std::string NoSuchCommand(std::string_view word, const std::vector<Subcommand>& commands) {
  std::vector<std::string> names{"--help", "--version"};
  std::ranges::transform(commands, std::back_inserter(names), &Subcommand::name);
  const std::string near = Nearest(word, names);
  return fmt::format("{} is not a command; {}", Quoted(word),
                     near.empty() ? "see unidle --help" : "did you mean " + near + "?");
}

std::string NoSuchFlag(std::string_view word, const Subcommand& command, const std::vector<Subcommand>& commands) {
  const std::string_view flag = Cut(word, '=').first;
  const std::string start = fmt::format("{} is not a flag of {}", Quoted(flag), command.name);
  std::vector<std::string> names{"--help"};
  for (const Option& option : command.options) {
    if (option.is_flag()) {
      names.push_back(option.name);
    }
  }
  std::vector<std::string> takers;
  for (const Subcommand& other : commands) {
    if (std::ranges::count(other.options, flag, &Option::name) > 0) {
      takers.push_back(other.name);
    }
  }
  // A flag that another command has is no slip, and the one that looks like it here means something else.
  if (const std::string near = Nearest(flag, names); takers.empty() && !near.empty()) {
    return fmt::format("{}; did you mean {}?", start, near);
  }
  return fmt::format("{}{}; see unidle {} --help", start, takers.empty() ? "" : ", only of " + Join(takers, ", "),
                     command.name);
}

}  // namespace unidle::cli
