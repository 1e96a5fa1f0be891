#include <CLI/CLI.hpp>
#include <iostream>

#include "base/escape.h"
#include "base/process_setup.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/settings.h"

namespace unidle::cli {
namespace {

constexpr int kOutsideFailure = 1;
constexpr int kBadInput = 2;
constexpr int kGateFailed = 3;

void Describe(const Subcommand& command, CLI::App& app) {
  app.footer("Examples:\n" + command.examples);
  for (const Option& option : command.options) {
    CLI::Option* added = nullptr;
    if (bool* const* flag = std::get_if<bool*>(&option.target)) {
      added = app.add_flag(option.name, **flag, option.help);
    } else if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
      added = app.add_option(option.name, **text, option.help)->type_name(option.value_name);
    } else {
      added = app.add_option(option.name, *std::get<std::vector<std::string>*>(option.target), option.help)
                  ->type_name(option.value_name);
      // A flag that can be repeated takes one value each time, and leaves the files after it alone.
      if (option.name.starts_with('-')) {
        added->allow_extra_args(false);
      }
    }
    added->group(option.group);
  }
}

// CLI11 would read a job's own flags and split words such as "[a,b]". Returns how many words are left to it.
int TakeRest(const Subcommand& command, int argc, char** argv) {
  int at = 2;
  while (at < argc && (argv[at][0] == '-' || command.rest_needs_dashes) && std::string_view(argv[at]) != "--") {
    const auto option = std::ranges::find(command.options, argv[at], &Option::name);
    at += option != command.options.end() && !std::holds_alternative<bool*>(option->target) ? 2 : 1;
  }
  if (at < argc) {
    command.rest->assign(argv + at + (std::string_view(argv[at]) == "--" ? 1 : 0), argv + argc);
  }
  return std::min(at, argc);
}

int Fail(const Error& error) {
  std::cerr << "unidle: " << ForTerminal(error.message) << "\n";
  if (error.kind == ErrorKind::kGate) {
    return kGateFailed;
  }
  return error.kind == ErrorKind::kExternal ? kOutsideFailure : kBadInput;
}

int Main(int argc, char** argv) {
  CLI::App app("unidle shows where a cluster's GPU-hours go, and what to do about it.", "unidle");
  app.set_version_flag("--version", "unidle " UNIDLE_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  const std::vector<Subcommand> commands = AllCommands();
  for (const Subcommand& command : commands) {
    Describe(command, *app.add_subcommand(command.name, command.summary));
    if (command.rest != nullptr && argc > 1 && command.name == argv[1]) {
      argc = TakeRest(command, argc, argv);
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0 ? app.exit(error)
                                      : Fail({ErrorKind::kInput, std::string(error.what()) + "; see --help"});
  }
  for (const Subcommand& command : commands) {
    if (!app.got_subcommand(command.name)) {
      continue;
    }
    Status status = ApplySettings(command.options);
    if (status) {
      status = command.run();
    }
    return status ? 0 : Fail(status.error());
  }
  std::cerr << app.help();
  return kBadInput;
}

}  // namespace
}  // namespace unidle::cli

int main(int argc, char** argv) {
  unidle::SetUpProcess();
  try {
    const int status = unidle::cli::Main(argc, argv);
    // Help and the version go through the stream, which keeps its failures to itself.
    const unidle::Status flushed = status == 0 ? unidle::cli::Print("") : unidle::Status();
    return flushed ? status : unidle::cli::Fail(flushed.error());
  } catch (const std::bad_alloc&) {
    std::cerr << "unidle: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "unidle: internal error: " << error.what() << "\n";
  }
  return 1;
}
