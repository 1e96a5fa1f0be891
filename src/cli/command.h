#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"

namespace unidle::cli {

// Commands describe their options as data, so that only main.cc includes CLI11.
struct Option {
  std::string name;  // "--price", or a bare word for the positional arguments.
  std::variant<bool*, std::string*, std::vector<std::string>*> target;
  std::string value_name;
  std::string help;
  std::string group = "Options";
  bool is_setting = false;  // Can also come from a UNIDLE_* variable or unidle.yaml.
  std::string former;       // A name that it was released under. That still works, and is shown nowhere.

  [[nodiscard]] bool is_flag() const { return name.starts_with('-'); }
  [[nodiscard]] bool takes_value() const { return !std::holds_alternative<bool*>(target); }
  [[nodiscard]] bool repeats() const { return std::holds_alternative<std::vector<std::string>*>(target); }
  [[nodiscard]] bool IsNamed(std::string_view word) const { return word == name || (word == former && !word.empty()); }
};

inline Option Formerly(std::string name, Option option) {
  option.former = std::move(name);
  return option;
}

inline bool IsGiven(const Option& option) {
  return std::visit([]<typename Value>(const Value* value) { return *value != Value{}; }, option.target);
}

struct Subcommand {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Option> options;
  std::function<Status()> run;               // Keeps the options' targets alive.
  std::vector<std::string>* rest = nullptr;  // If set, it gets the words after the options, untouched.
  bool rest_needs_dashes = false;            // Only those after "--", since the command takes files too.
};

// The words that would give these options their present values again, with "--flag=value" as one.
std::vector<std::string> GivenWords(const std::vector<Option>& options);
// The names of their groups, in order.
std::vector<std::string> GroupsOf(const std::vector<Option>& options);

struct Audience {
  std::string title;
  std::vector<Subcommand> commands;
};

// Both are in the order of --help.
std::vector<Audience> Audiences();
std::vector<Subcommand> AllCommands();

Subcommand AgentCommand();
Subcommand AuditCommand();
Subcommand CheckpointCommand();
Subcommand CompletionsCommand();
Subcommand DemoCommand();
Subcommand DoctorCommand();
Subcommand ManCommand();
Subcommand PackCommand();
Subcommand PlanCommand();
Subcommand ProfileCommand();
Subcommand ReclaimCommand();
Subcommand RestoreCommand();
Subcommand RunJobCommand();
Subcommand ScheduleCommand();
Subcommand ServeCommand();
Subcommand SimulateCommand();
Subcommand StageCommand();
Subcommand SubmitCommand();

}  // namespace unidle::cli
