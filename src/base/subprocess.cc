#include "base/subprocess.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <system_error>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace unidle {
namespace {

std::vector<std::string> EnvironmentFor(const Command& command) {
  std::vector<std::string> dropped = command.drop_prefixes;
  for (const std::string& entry : command.environment) {
    dropped.push_back(std::string(Cut(entry, '=').first) + "=");
  }
  std::vector<std::string> entries = command.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::none_of(dropped, [&](const std::string& prefix) { return text.starts_with(prefix); })) {
      entries.emplace_back(text);
    }
  }
  return entries;
}

// Copies a command's output from a pipe to a file. If it wrote there itself, a full disk would cut its output short
// unseen: Slurm's commands, like many, do not check their writes.
class Spool {
 public:
  Spool(File pipe, const File& file) : pipe_(std::move(pipe)), file_(file) {}

  // Whether anything came. After a failure it reads on, so that the command is not harmed.
  bool Copy(Duration patience) {
    pollfd ready{pipe_.descriptor(), POLLIN, 0};
    if (poll(&ready, 1, static_cast<int>(patience.count())) <= 0) {
      return false;
    }
    const std::size_t count = pipe_.Read(block_).value_or(0);
    if (count == 0) {
      pipe_ = File();
    } else if (status_) {
      status_ = file_.Write({block_.data(), count});
    }
    return count > 0;
  }

  [[nodiscard]] const Status& status() const { return status_; }

 private:
  File pipe_;
  const File& file_;
  Status status_;
  std::array<char, 65536> block_{};
};

// The wait status, or nothing if the child had to be killed.
std::optional<int> Await(pid_t child, Duration timeout, Spool& spool) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const auto is_late = [&] { return std::chrono::steady_clock::now() > deadline; };
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (is_late()) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return std::nullopt;
    }
    spool.Copy(Duration{5});
  }
  // Not to the pipe's end, which a daemon that it started may hold open.
  while (spool.Copy({}) && !is_late()) {
  }
  return status;
}

Result<std::string> Tail(const File& file, std::uint64_t bytes) {
  std::string text(std::min(bytes, file.Size()), '\0');
  UNIDLE_TRY(file.ReadAt(file.Size() - text.size(), text));
  return text;
}

}  // namespace

Result<File> Capture(const Command& command) {
  File output = UNIDLE_TRY(File::Temporary());
  const File errors = UNIDLE_TRY(File::Temporary());
  File input;
  if (!command.input.empty()) {
    input = UNIDLE_TRY(File::Temporary());
    UNIDLE_TRY(input.Write(command.input));
    input.Rewind();
  }
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = EnvironmentFor(command);
  const std::string& name = command.arguments.front();

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return ExternalError(fmt::format("cannot run {}: {}", name, SystemError()));
  }
  Spool spool{File(ends[0]), output};
  File their_end(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!command.shares_input) {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  if (input.is_open()) {
    posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  }
  posix_spawn_file_actions_adddup2(&actions, their_end.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int code =
      posix_spawnp(&child, name.c_str(), &actions, nullptr, CStrings(arguments).data(), CStrings(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  their_end = File();
  if (code != 0) {
    return ExternalError(fmt::format(
        "cannot run {}: {}", name,
        code == ENOENT && !name.contains('/') ? "it is not on PATH" : std::generic_category().message(code)));
  }

  const std::optional<int> status = Await(child, command.timeout, spool);
  if (!status) {
    return ExternalError(fmt::format("{} gave no answer in {}", name, FormatDuration(command.timeout)));
  }
  if (*status != 0) {
    std::string said(Trim(Tail(errors, 400).value_or("")));
    std::ranges::replace(said, '\n', ' ');
    return ExternalError(fmt::format("{} failed: {}", name, said.empty() ? "it gave no reason" : said));
  }
  if (!spool.status()) {
    return ExternalError(fmt::format("cannot hold the output of {} in a temporary file ({}); set TMPDIR", name,
                                     spool.status().error().message));
  }
  output.Rewind();
  return output;
}

Result<std::string> CaptureText(const Command& command) {
  const File output = UNIDLE_TRY(Capture(command));
  if (output.Size() > limits::kMarkupBytes) {
    return ExternalError(command.arguments.front() + " printed over 16 MiB");
  }
  return Tail(output, limits::kMarkupBytes);
}

std::string WhyNotStarted(const std::string& program, int error) {
  std::string why = fmt::format("cannot run {}: {}", Quoted(program), std::generic_category().message(error));
  if (program.ends_with(".py") && access(program.c_str(), R_OK) == 0) {
    why += "; write python before a script's name";
  }
  return why;
}

std::vector<char*> CStrings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) {
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace unidle
