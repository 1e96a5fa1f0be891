#include "controller/submission.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <span>

#include "base/escape.h"
#include "base/text.h"

namespace unidle::controller {
namespace {

using Command = std::vector<std::string>;

std::string ProgramOf(const Command& command) { return std::filesystem::path(command[0]).filename(); }

// How many words name torchrun; 0 if the command is something else.
std::size_t TorchrunWords(const Command& command) {
  const auto module = std::ranges::find_if(command.begin() + 1, command.end(),
                                           [](const std::string& word) { return !word.starts_with('-'); });
  if (ProgramOf(command).starts_with("python") && module != command.end() && module[-1] == "-m" &&
      *module == "torch.distributed.run") {
    return static_cast<std::size_t>(module - command.begin()) + 1;
  }
  return ProgramOf(command) == "torchrun" ? 1 : 0;
}

// Takes the options that say where ranks run out of a torchrun command, and puts ours in their place.
Command Retargeted(const Command& command, std::size_t at, const Command& topology) {
  Command changed(command.begin(), command.begin() + static_cast<std::ptrdiff_t>(at));
  changed.insert(changed.end(), topology.begin(), topology.end());
  while (at < command.size() && command[at].starts_with('-') && command[at] != "--") {
    const std::string name = Squash(Cut(command[at], '=').first);
    const bool is_switch = IsOneOf(name, {"standalone", "m", "module", "nopython", "runpath", "virtuallocalrank"});
    const std::size_t end = std::min(command.size(), at + (is_switch || command[at].contains('=') ? 1 : 2));
    const bool is_ours = name.starts_with("nproc") || name.starts_with("rdzv") ||
                         IsOneOf(name, {"standalone", "nnodes", "noderank", "masteraddr", "masterport"});
    for (; at < end; ++at) {
      if (!is_ours) {
        changed.push_back(command[at]);
      }
    }
  }
  changed.insert(changed.end(), command.begin() + static_cast<std::ptrdiff_t>(at), command.end());
  return changed;
}

}  // namespace

Result<Mount> Mount::Parse(const std::string& text) {
  Mount mount;
  std::string_view rest = text;
  if (rest.ends_with(":ro") || rest.ends_with(":rw")) {
    mount.read_only = rest.ends_with(":ro");
    rest.remove_suffix(3);
  }
  const std::size_t colon = rest.rfind(':');
  const bool has_target = colon != std::string_view::npos && !rest.substr(colon).starts_with("://");
  mount.source = has_target ? rest.substr(0, colon) : rest;
  mount.target = has_target ? rest.substr(colon + 1) : rest;
  if (mount.source.empty() || !mount.target.starts_with('/')) {
    return InputError("--mount " + Quoted(text) + ": write SOURCE:/TARGET, with :ro if wanted");
  }
  return mount;
}

std::int64_t Submission::HostMebibytes() const {
  return std::max<std::int64_t>(1, std::llround(std::floor(choice.host_bytes_per_node / (1 << 20))));
}

Result<Command> NodeCommand(const Submission& submission) {
  const Choice& choice = submission.choice;
  const Command& command = choice.command;
  Command topology{"--nnodes=" + std::to_string(choice.nodes),
                   "--nproc-per-node=" + std::to_string(choice.gpus_per_node)};
  if (choice.nodes == 1) {
    topology.emplace_back("--standalone");
  }
  if (submission.launcher == Launcher::kNone) {
    return command;
  }
  if (const std::size_t words = TorchrunWords(command); words > 0) {
    return Retargeted(command, words, topology);
  }
  const bool is_python = ProgramOf(command).starts_with("python");
  if (submission.launcher == Launcher::kAuto) {
    if (choice.nodes * choice.gpus_per_node == 1 || ((choice.serves || choice.spawns_ranks) && choice.nodes == 1)) {
      return command;
    }
    const bool launches = std::ranges::any_of(command, [](const std::string& word) {
      return word.starts_with("torch.distributed.") || word.starts_with("accelerate.commands.") ||
             word.starts_with("deepspeed.launcher");
    });
    if (!is_python || launches || choice.serves || choice.spawns_ranks) {
      return InputError(
          Quoted(command[0]) +
          " may start its own ranks. Give the script's own command after --, such as python train.py; or --launcher "
          "torchrun to run this one for each GPU, or --launcher none to run it once on each node");
    }
  }
  Command launched = is_python ? Command{command[0], "-m", "torch.distributed.run"} : Command{"torchrun"};
  launched.insert(launched.end(), topology.begin(), topology.end());
  launched.insert(launched.end(), {"--no-python", "--", command[0]});
  // torchrun reads each argument as a template, in which $$ stands for $.
  std::ranges::transform(std::span(command).subspan(1), std::back_inserter(launched), DoubleDollars);
  return launched;
}

std::string DoubleDollars(std::string_view text) {
  std::string doubled;
  for (const char c : text) {
    doubled.append(c == '$' ? 2 : 1, c);
  }
  return doubled;
}

std::string BashWords(const std::vector<std::string>& words) {
  Command quoted;
  std::ranges::transform(words, std::back_inserter(quoted), ForBash);
  return Join(quoted, " ");
}

}  // namespace unidle::controller
