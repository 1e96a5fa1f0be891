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

struct Subcommand {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Option> options;
  std::function<Status()> run;               // Keeps the options' targets alive.
  std::vector<std::string>* rest = nullptr;  // If set, it gets the words after the options, untouched.
};

Subcommand AuditCommand();
Subcommand DemoCommand();
Subcommand PackCommand();
Subcommand ProfileCommand();
Subcommand RunJobCommand();
Subcommand SimulateCommand();

}  // namespace unidle::cli
