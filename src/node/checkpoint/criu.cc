#include "node/checkpoint/criu.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/escape.h"
#include "base/input_limits.h"
#include "base/subprocess.h"
#include "base/system_files.h"
#include "base/text.h"
#include "node/checkpoint/holdings.h"
#include "node/checkpoint/socket_options.h"

namespace unidle::checkpoint {
namespace {

constexpr const char* kLog = "criu.log";
constexpr unsigned kSysAdmin = 21;  // The capability's number.

std::string Program() {
  const std::string chosen = Environment("UNIDLE_CRIU");
  return chosen.empty() ? FindProgram("criu", "/usr/local/sbin:/usr/sbin") : chosen;
}

// Its first errors give the cause, and the later ones only say that all was given up.
std::string Complaint(std::string_view log) {
  std::vector<std::string> errors;
  for (const std::string_view line : Split(log, '\n')) {
    const std::size_t mark = line.find("Error (");
    const std::size_t text = line.find("): ", mark);
    if (text != std::string_view::npos && errors.size() < 2 &&
        !ContainsAny(line, {"kerndat", "RLIMIT_NOFILE for self", "FAILED"})) {
      errors.emplace_back(Trim(line.substr(text + 3)));
    }
  }
  return Join(errors, "; ");
}

}  // namespace

void UnblockForCriu() {
  sigset_t needed;
  sigemptyset(&needed);
  sigaddset(&needed, SIGCHLD);
  sigaddset(&needed, SIGALRM);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGALRM, [](int) {});
  sigprocmask(SIG_UNBLOCK, &needed, nullptr);
}

Result<Criu> Criu::Find() {
  const std::string capabilities = ProcField(ReadProc(getpid(), "status"), "CapEff");
  if (geteuid() != 0 || (std::strtoull(capabilities.c_str(), nullptr, 16) >> kSysAdmin & 1U) == 0) {
    return ExternalError(
        "CRIU needs root, with CAP_SYS_ADMIN. Without that, let the job save itself: unidle run --checkpoint-signal");
  }
  Criu criu;
  criu.program_ = Program();
  if (criu.program_.empty()) {
    return ExternalError("criu is not installed; install CRIU 4.1 or later, or name it in UNIDLE_CRIU");
  }
  criu.version_ = ProcField(UNIDLE_TRY(CaptureText({.arguments = {criu.program_, "--version"}})), "Version");
  if (const Result<File> checked = Capture({.arguments = {criu.program_, "check"}}); !checked) {
    return ExternalError(fmt::format("CRIU {} does not work here; Linux 6.13 and later need CRIU 4.1. {}",
                                     criu.version_, checked.error().message));
  }
  return criu;
}

Status Criu::Run(std::vector<std::string> arguments, const Manifest& manifest) const {
  const TemporaryFolder work = UNIDLE_TRY(TemporaryFolder::Create());
  arguments.insert(arguments.begin(), program_);
  // The scheduler owns the cgroups, and has made new ones by the time of a restore.
  arguments.insert(arguments.end(), {"--work-dir", work.path(), "--log-file", kLog, "--manage-cgroups=ignore",
                                     "--file-locks", "--ext-unix-sk", "--cpu-cap=ins"});
  if (manifest.keeps_connections) {
    // Both ends are stopped, so no packet has to be held back.
    arguments.insert(arguments.end(), {"--tcp-established", "--network-lock", "skip"});
  } else {
    arguments.emplace_back("--tcp-close");
  }
  if (manifest.is_shell_job) {
    arguments.emplace_back("--shell-job");
  }
  if (!manifest.cuda_pids.empty()) {
    // No plugins: CRIU's own for CUDA would resume the job before its GPUs are mapped to this machine's.
    arguments.insert(arguments.end(), {"--libdir", work.path()});
  }
  // Killing CRIU part-way can kill the job, so it is given all the time that it takes.
  const Result<File> ran =
      Capture({.arguments = arguments, .timeout = std::chrono::days{7}, .shares_input = manifest.has_terminal});
  if (ran) {
    return {};
  }
  const std::string said = Complaint(ReadWholeFile(work.path() / kLog, limits::kDocumentBytes).value_or(""));
  return ExternalError(said.empty() ? ran.error().message : "CRIU says: " + said);
}

Status Criu::Dump(const Manifest& manifest, const std::filesystem::path& draft, bool has_sockets) const {
  Status dumped;
  const auto dump = [&] {
    // Data loaders keep their batches in deleted files, which CRIU would not copy beyond 1 MiB.
    dumped = Run({"dump", "--tree", std::to_string(manifest.root), "--images-dir", draft, "--leave-stopped",
                  "--skip-in-flight", "--link-remap", "--ghost-limit", "4095M", "--timeout", "60"},
                 manifest);
  };
  const auto [major, rest] = Cut(version_, '.');
  const bool is_old = ParseInteger(major) < 4 || (major == "4" && ParseInteger(Cut(rest, '.').first) < 2);
  is_old&& has_sockets&& KernelRefusesSocketOptions() ? AnsweringSocketOptions(dump) : dump();
  return dumped;
}

Status Criu::Restore(const Image& image, const std::array<File, 3>& streams) const {
  std::vector<std::string> arguments = {"restore", "--images-dir", image.path, "--restore-detached"};
  std::vector<File> inherited;
  for (const OuterPipe& pipe : image.manifest.pipes) {
    inherited.emplace_back(fcntl(streams.at(static_cast<std::size_t>(pipe.descriptor)).descriptor(), F_DUPFD, 3));
    arguments.insert(arguments.end(),
                     {"--inherit-fd", fmt::format("fd[{}]:pipe:[{}]", inherited.back().descriptor(), pipe.inode)});
  }
  return Run(std::move(arguments), image.manifest);
}

}  // namespace unidle::checkpoint
