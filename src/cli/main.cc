#include <CLI/CLI.hpp>
#include <iostream>
#include <set>
#include <span>

#include "base/escape.h"
#include "base/process_setup.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/help.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/typos.h"

namespace unidle::cli {
namespace {

constexpr int kOutsideFailure = 1;
constexpr int kBadInput = 2;
constexpr int kGateFailed = 3;

void Describe(const Subcommand& command, CLI::App& app) {
  for (const Option& option : command.options) {
    const std::string names = option.name + (option.former.empty() ? "" : "," + option.former);
    if (bool* const* flag = std::get_if<bool*>(&option.target)) {
      app.add_flag(names, **flag);
    } else if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
      app.add_option(names, **text)->type_name(option.value_name);
    } else {
      // A flag that can be repeated takes one value each time, and leaves the files after it alone.
      app.add_option(names, *std::get<std::vector<std::string>*>(option.target))
          ->type_name(option.value_name)
          ->allow_extra_args(!option.is_flag());
    }
  }
}

// CLI11 would read a job's own flags and split words such as "[a,b]". Returns how many words are left to it.
int TakeRest(const Subcommand& command, int argc, char** argv) {
  int at = 2;
  while (at < argc && (argv[at][0] == '-' || command.rest_needs_dashes) && std::string_view(argv[at]) != "--") {
    const auto option =
        std::ranges::find_if(command.options, [&](const Option& each) { return each.IsNamed(argv[at]); });
    at += option != command.options.end() && option->takes_value() ? 2 : 1;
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

// CLI11 would take the next flag, or "--", for a value that was forgotten.
std::string WhyMisread(const Subcommand& command, std::span<char*> words) {
  const auto named = [&](std::string_view word) {
    const auto option = std::ranges::find_if(command.options, [&](const Option& each) { return each.IsNamed(word); });
    return option != command.options.end() && option->is_flag() ? &*option : nullptr;
  };
  std::set<const Option*> given;
  for (std::size_t at = 0; at < words.size() && std::string_view(words[at]) != "--"; ++at) {
    const Option* option = named(Cut(words[at], '=').first);
    if (option == nullptr || !option->takes_value()) {
      continue;
    }
    if (!option->repeats() && !given.insert(option).second) {
      return option->name + " is given twice";
    }
    if (std::string_view(words[at]).contains('=')) {
      continue;
    }
    ++at;
    if (at == words.size() || std::string_view(words[at]) == "--" || named(Cut(words[at], '=').first) != nullptr) {
      return option->name + " needs a value: " + option->value_name;
    }
  }
  return "";
}

Status Run(const Subcommand& command, const std::vector<Subcommand>& commands, int argc, char** argv) {
  CLI::App app;
  Describe(command, app);
  const int own = command.rest == nullptr ? argc : TakeRest(command, argc, argv);
  const std::string misread = WhyMisread(command, {argv + 2, argv + own});
  const std::string see_help = "; see unidle " + command.name + " --help";
  try {
    app.parse(own - 1, argv + 1);
  } catch (const CLI::CallForHelp&) {
    return Print(HelpOf(command));
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> left = app.remaining();
    const auto flag =
        std::ranges::find_if(left, [](const auto& word) { return word.starts_with('-') && word != "--"; });
    if (flag != left.end() && flag->size() > 1) {
      return InputError(NoSuchFlag(*flag, command, commands));
    }
    if (misread.empty()) {
      const char* hint = command.rest == nullptr ? "" : ", and a command goes after --";
      return InputError((left.empty() ? error.what() : Quoted(left[0]) + " is one argument too many" + hint) +
                        see_help);
    }
  }
  if (!misread.empty()) {
    return InputError(misread + see_help);
  }
  UNIDLE_TRY(ApplySettings(command.options));
  return command.run();
}

Status Dispatch(int argc, char** argv) {
  const bool is_help = std::string_view(argv[1]) == "help";
  const std::string_view first = argv[is_help && argc > 2 ? 2 : 1];
  if (IsOneOf(first, {"--help", "-h", "help"})) {
    return Print(Overview());
  }
  if (first == "--version") {
    return Print("unidle " UNIDLE_VERSION "\n");
  }
  const std::vector<Subcommand> commands = AllCommands();
  const auto command = std::ranges::find(commands, first, &Subcommand::name);
  if (command == commands.end()) {
    return InputError(NoSuchCommand(first, commands));
  }
  return is_help ? Print(HelpOf(*command)) : Run(*command, commands, argc, argv);
}

int Main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << Overview();
    return kBadInput;
  }
  const Status status = Dispatch(argc, argv);
  return status ? 0 : Fail(status.error());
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
