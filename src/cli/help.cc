#include "cli/help.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "report/text.h"

namespace unidle::cli {
namespace {

constexpr std::size_t kCommandColumn = 15;
constexpr std::size_t kFlagColumn = 29;

constexpr const char* kStart = R"(Start here:
  unidle demo                      # the report of a made-up cluster
  unidle doctor                    # what this machine offers, and what it lacks
  unidle audit --slurm             # your own cluster; or --kubernetes
  unidle run -- python train.py    # your own job

Each command has a --help, with examples.)";

// A name that is too long for the first column gets a line of its own.
void AddRow(const std::string& name, std::string_view meaning, std::size_t column, text::Lines& lines) {
  std::string start = "  " + name;
  if (start.size() + 2 > column) {
    lines.push_back(std::exchange(start, ""));
  }
  start.resize(column, ' ');
  text::Wrap(meaning, start, column, lines);
}

std::string Usage(const Subcommand& command) {
  std::string usage = "Usage: unidle " + command.name;
  usage += std::ranges::any_of(command.options, &Option::is_flag) ? " [OPTIONS]" : "";
  for (const Option& option : command.options) {
    if (!option.is_flag()) {
      usage += " " + option.value_name + (option.repeats() && !option.value_name.contains(' ') ? "..." : "");
    }
  }
  if (command.rest != nullptr) {
    usage += command.rest_needs_dashes ? " [-- COMMAND...]" : " -- COMMAND...";
  }
  return usage;
}

}  // namespace

std::string Overview() {
  text::Lines lines{"unidle shows where a cluster's GPU-hours go, and what to do about it.",
                    "Usage: unidle COMMAND [OPTIONS]"};
  for (const Audience& audience : Audiences()) {
    lines.insert(lines.end(), {"", audience.title + ":"});
    for (const Subcommand& command : audience.commands) {
      AddRow(command.name, command.summary, kCommandColumn, lines);
    }
  }
  lines.insert(lines.end(), {"", "Options:"});
  AddRow("-h,--help", "Print this", kCommandColumn, lines);
  AddRow("--version", "Print the version", kCommandColumn, lines);
  return fmt::format("{}\n\n{}\n", Join(lines, "\n"), kStart);
}

std::string HelpOf(const Subcommand& command) {
  text::Lines lines;
  text::Wrap(command.summary + ".", "", 0, lines);
  lines.push_back(Usage(command));
  std::vector<Option> flags{{.name = "-h,--help", .help = "Print this"}};
  for (const Option& option : command.options) {
    if (option.is_flag()) {
      flags.push_back(option);
    } else {
      lines.insert(lines.end(), {"", "Arguments:"});
      AddRow(option.value_name, option.help, kFlagColumn, lines);
    }
  }
  for (const std::string& group : GroupsOf(flags)) {
    lines.insert(lines.end(), {"", group + ":"});
    for (const Option& flag : flags) {
      if (flag.group == group) {
        AddRow(flag.name + (flag.takes_value() ? " " + flag.value_name : "") + (flag.repeats() ? " ..." : ""),
               flag.help, kFlagColumn, lines);
      }
    }
  }
  return fmt::format("{}\n\nExamples:\n{}\n", Join(lines, "\n"), command.examples);
}

}  // namespace unidle::cli
