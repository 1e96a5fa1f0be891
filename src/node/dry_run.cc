#include "node/dry_run.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "base/escape.h"
#include "base/file.h"
#include "base/input_limits.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "formats/plan/readers.h"
#include "node/hook.h"

namespace unidle::node {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kShownBytes = 2000;

Result<pid_t> Start(std::vector<std::string> command, const File& log, const sigset_t& mask) {
  const std::vector<char*> arguments = CStrings(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, log.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.descriptor(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int code = posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    return InputError(WhyNotStarted(command[0], code));
  }
  return child;
}

// Returns why it ended, if no recording came. The child is left unreaped, so that its group's id stays its own.
std::string Await(pid_t child, const fs::path& recording, const sigset_t& stops, Duration timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::error_code ignored;
  while (!fs::exists(recording, ignored)) {
    siginfo_t info{};
    if (waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == child) {
      return fmt::format(
          "the command ended ({} {}) before any PyTorch step on the GPU. The script must choose cuda, and Python must "
          "keep PYTHONPATH and run without -I, -E or -S",
          info.si_code == CLD_EXITED ? "status" : "signal", info.si_status);
    }
    const timespec pause{0, 20'000'000};
    if (const int signal = sigtimedwait(&stops, nullptr, &pause); signal > 0) {
      static_cast<void>(raise(signal));  // It ends us once the child has gone, and it is no longer blocked.
      return "the dry run was interrupted";
    }
    if (std::chrono::steady_clock::now() > deadline) {
      return fmt::format("the dry run did not finish its steps in {}; raise --dry-run-timeout",
                         FormatDuration(timeout));
    }
  }
  return "";
}

void ShowEnd(const File& log) {
  std::string text(std::min(kShownBytes, log.Size()), '\0');
  if (text.empty() || !log.ReadAt(log.Size() - text.size(), text)) {
    return;
  }
  const std::string_view whole_lines = text.size() < log.Size() && text.contains('\n') ? Cut(text, '\n').second : text;
  for (const std::string_view line : Split(Trim(whole_lines), '\n')) {
    std::cerr << "| " << ForTerminal(line) << "\n";
  }
}

}  // namespace

Result<Recording> RecordDryRun(const std::vector<std::string>& command, int steps, Duration timeout) {
  const TemporaryFolder folder = UNIDLE_TRY(TemporaryFolder::Create());
  const File log = UNIDLE_TRY(File::Temporary());
  if (folder.path().string().contains(':')) {
    return InputError("TMPDIR holds a colon, which PYTHONPATH cannot");
  }
  UNIDLE_TRY(UnpackHook(folder.path()));
  UNIDLE_TRY(WriteWholeFile(folder.path() / "dry-run", std::to_string(steps)));
  for (const char* variable : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"}) {
    setenv(variable, "", 1);
  }
  sigset_t stops;
  sigset_t before;
  sigemptyset(&stops);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // As under nohup.
    if (struct sigaction action{}; sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      sigaddset(&stops, signal);
    }
  }
  sigprocmask(SIG_BLOCK, &stops, &before);
  const fs::path path = folder.path() / "recording.json";
  const Result<pid_t> child = Start(command, log, before);
  const std::string ending = child ? Await(*child, path, stops, timeout) : child.error().message;
  if (child) {
    kill(-*child, SIGKILL);
    waitpid(*child, nullptr, 0);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  const Result<std::string> text = ReadWholeFile(path, limits::kDocumentBytes);
  Result<Recording> recording =
      text ? ParseRecording(*text) : InputError(ending.empty() ? text.error().message : ending);
  if (!recording) {
    ShowEnd(log);
  }
  return recording;
}

}  // namespace unidle::node
