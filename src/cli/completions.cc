#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <regex>

#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"

namespace unidle::cli {
namespace {

using Commands = std::vector<Subcommand>;

// Of a value that is described as "comma|point", or of a NAME whose help ends in "full (the default), lora or qlora",
// with spaces between; otherwise empty.
std::string Choices(const Option& option) {
  static const std::regex kBars(R"([a-z-]+(\|[a-z-]+)+)");
  static const std::regex kAsides(R"( \([^)]*\)|;.*)");
  static const std::regex kList(R"((?:^|: | by )([a-z0-9_-]+(, [a-z0-9_-]+)* or [a-z0-9_-]+)$)");
  static const std::regex kJoints(R"(\||, | or )");
  if (std::regex_match(option.value_name, kBars)) {
    return std::regex_replace(option.value_name, kJoints, " ");
  }
  const std::string help = std::regex_replace(option.help, kAsides, "");
  std::smatch list;
  return IsOneOf(Cut(option.value_name, ',').first, {"NAME", "KIND", "DIMENSION"}) &&
                 std::regex_search(help, list, kList)
             ? std::regex_replace(list.str(1), kJoints, " ")
             : "";
}

// The text within single quotes, where `escaped` each get a backslash, and a quote is written as `quote`.
std::string Inside(std::string_view text, std::string_view escaped, std::string_view quote) {
  std::string safe;
  for (const char c : text) {
    safe += escaped.contains(c) ? "\\" : "";
    safe += c == '\'' ? quote : std::string_view(&c, 1);
  }
  return safe;
}

// Where it offers nothing, Bash offers files.
std::string Bash(const Commands& commands) {
  std::string names;
  std::string flags;
  std::string values;
  for (const Subcommand& command : commands) {
    names += command.name + " ";
    flags += fmt::format("    {}) words='--help", command.name);
    for (const Option& option : command.options) {
      flags += option.is_flag() ? " " + option.name : "";
      if (!Choices(option).empty()) {
        values += fmt::format("      '{} {}') words='{}' ;;\n", command.name,
                              option.is_flag() ? option.name : command.name, Choices(option));
      }
    }
    flags += "' ;;\n";
  }
  return fmt::format(R"(_unidle() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words='' at
  COMPREPLY=()
  for ((at = 1; at < COMP_CWORD; at++)); do
    [ "${{COMP_WORDS[at]}}" != -- ] || return 0
  done
  if [ "$COMP_CWORD" = 1 ]; then
    words='{}--help --version'
  elif [[ $word != -* ]]; then
    case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}}" in
{}    esac
  else
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _unidle unidle
)",
                     names, values, flags);
}

std::string Zsh(const Commands& commands) {
  const auto inside = [](std::string_view text) { return Inside(text, "\\[]:", "'\\''"); };
  std::string names;
  std::string cases;
  for (const Subcommand& command : commands) {
    names += fmt::format("      '{}:{}'\n", command.name, inside(command.summary));
    cases += fmt::format("    {}) _arguments -S '--help[Print help]'", command.name);
    std::string rest = "_files";
    for (const Option& option : command.options) {
      const std::string action = Choices(option).empty() ? "_files" : "(" + Choices(option) + ")";
      if (option.is_flag()) {
        cases += fmt::format(" \\\n      '{}{}[{}]{}'", option.repeats() ? "*" : "", option.name, inside(option.help),
                             option.takes_value() ? ":" + inside(option.value_name) + ":" + action : "");
      } else {
        rest = action;
      }
    }
    cases += fmt::format(" \\\n      '*:argument:{}' ;;\n", rest);
  }
  return fmt::format(R"(#compdef unidle
_unidle() {{
  if ((CURRENT == 2)); then
    local -a names=(
{}    )
    _describe command names
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _unidle "$@"; else compdef _unidle unidle; fi
)",
                     names, cases);
}

std::string Fish(const Commands& commands) {
  const auto inside = [](std::string_view text) { return Inside(text, "\\", "\\'"); };
  std::string script;
  for (const Subcommand& command : commands) {
    script += fmt::format("complete -c unidle -n __fish_use_subcommand -f -a {} -d '{}'\n", command.name,
                          inside(command.summary));
    for (const Option& option : command.options) {
      const std::string choices = Choices(option).empty() ? "" : " -f -a '" + Choices(option) + "'";
      const std::string flag =
          option.is_flag() ? " -l " + option.name.substr(2) + (option.takes_value() ? " -r" : "") : "";
      if (!(flag + choices).empty()) {
        script += fmt::format("complete -c unidle -n 'contains -- {} (commandline -opc)[2]'{}{} -d '{}'\n",
                              command.name, flag, choices, inside(option.help));
      }
    }
  }
  return script;
}

Status RunCommand(const std::string& shell) {
  if (shell.empty()) {
    return InputError("name a shell: bash, zsh or fish");
  }
  constexpr auto kShells = std::to_array<std::string_view>({"bash", "zsh", "fish"});
  const std::size_t index = UNIDLE_TRY(OneOf("the shell", shell, kShells));
  return Print(std::array{Bash, Zsh, Fish}.at(index)(AllCommands()));
}

}  // namespace

Subcommand CompletionsCommand() {
  const auto shell = std::make_shared<std::string>();
  return {"completions",
          "Print a script that completes commands and flags in a shell",
          "  source <(unidle completions bash)\n"
          "  unidle completions zsh > ~/.zfunc/_unidle\n"
          "  unidle completions fish > ~/.config/fish/completions/unidle.fish",
          {{"shell", shell.get(), "bash|zsh|fish", "Whose syntax to use"}},
          [shell] { return RunCommand(*shell); }};
}

}  // namespace unidle::cli
