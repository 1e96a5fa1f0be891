#pragma once

#include <functional>
#include <string>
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
};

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

// In the order of --help.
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
