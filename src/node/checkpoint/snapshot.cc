#include "node/checkpoint/snapshot.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <ranges>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/service.h"
#include "base/text.h"
#include "node/checkpoint/cuda.h"
#include "node/checkpoint/job_files.h"
#include "node/checkpoint/obstacles.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

Machine ThisMachine() {
  utsname names{};
  uname(&names);
  return {.architecture = names.machine, .kernel = names.release};
}

// A pipe is the job's own if the job holds both its ends.
std::vector<OuterPipe> OuterPipes(const Holdings& holdings) {
  std::map<std::uint64_t, std::set<int>> ends;
  for (const Holder& holder : holdings.processes) {
    for (const Descriptor& descriptor : holder.descriptors) {
      if (descriptor.target.starts_with("pipe:")) {
        ends[descriptor.status.st_ino].insert(descriptor.flags & O_ACCMODE);
      }
    }
  }
  std::vector<OuterPipe> pipes;
  // By their usual numbers first, since a shell keeps copies under others while it redirects.
  for (const bool is_standard : {true, false}) {
    for (const Holder& holder : holdings.processes) {
      for (const Descriptor& descriptor : holder.descriptors) {
        const std::uint64_t inode = descriptor.status.st_ino;
        if (descriptor.target.starts_with("pipe:") && is_standard == (descriptor.number <= 2) &&
            ends[inode].size() == 1 && std::ranges::count(pipes, inode, &OuterPipe::inode) == 0) {
          const bool reads = ends[inode].contains(O_RDONLY);
          pipes.push_back({inode, reads ? 0 : (descriptor.number == 2 ? 2 : 1)});
        }
      }
    }
  }
  return pipes;
}

Manifest Draft(const Identity& job, const Holdings& holdings, const CudaUse& cuda) {
  const Holder& root = holdings.processes[0];
  const auto has_terminal = [](const Holder& holder) { return holder.Opens("/dev/pts/") || holder.Opens("/dev/tty"); };
  Manifest manifest{.command = job.command,
                    .workdir = job.workdir,
                    .is_warm = job.is_warm,
                    .inputs = job.inputs,
                    .is_kept = job.is_kept,
                    .machine = ThisMachine(),
                    .root = root.process.pid,
                    .cuda_pids = cuda.pids,
                    .is_shell_job = root.session != root.process.pid,
                    .has_terminal = !job.is_kept && has_terminal(root),
                    .keeps_connections = holdings.inner_connections > 0};
  manifest.is_shell_job |= manifest.has_terminal;
  if (!cuda.pids.empty()) {
    manifest.machine.driver = cuda.driver;
    manifest.machine.gpus = cuda.gpus;
  }
  return manifest;
}

Status NoteStopped(const Holdings& holdings, const fs::path& draft, Manifest& manifest) {
  std::set<pid_t> ids;
  for (const Holder& holder : holdings.processes) {
    ids.insert(holder.threads.begin(), holder.threads.end());
    if (!manifest.is_shell_job) {
      ids.insert({holder.group, holder.session});
    }
  }
  std::ranges::copy_if(ids, std::back_inserter(manifest.ids), [](pid_t id) { return id > 0; });
  manifest.pipes = OuterPipes(holdings);
  manifest.saved_at = TimeOfDay();
  return NoteFiles(holdings, draft, manifest);
}

// One that was stopped before stays so.
void Continue(const Holdings& stopped, const Holdings& before) {
  for (const Holder& holder : stopped.processes | std::views::reverse) {
    if (std::ranges::none_of(before.processes, [&](const Holder& earlier) {
          return earlier.process.pid == holder.process.pid && earlier.process.state == 'T';
        })) {
      kill(holder.process.pid, SIGCONT);
    }
  }
}

// Parents first, so that none sees its child die.
void KillTree(pid_t root) {
  for (const node::ProcessSample& process : node::SampleTree(root)) {
    kill(process.pid, SIGKILL);
  }
}

// CRIU's own words for it are seldom clear.
Error Explained(Error error, const fs::path& draft, const std::vector<Obstacle>& cautions) {
  std::error_code unknown;
  if (const fs::space_info space = fs::space(draft, unknown); !unknown && space.available < (1U << 20U)) {
    error.message = fmt::format("the disk of {} is full. {}", draft.parent_path().string(), error.message);
  }
  for (const Obstacle& caution : cautions) {
    error.message += caution.id == "connections" ? "" : ". Perhaps because " + caution.reason;
  }
  return error;
}

template <typename Step>
auto Guarded(const Step& step) -> decltype(step()) try {
  return step();
} catch (const fs::filesystem_error& error) {
  return ExternalError(error.what());
}

std::string Shown(const std::vector<std::string>& command) { return Shorten(RepairUtf8(Join(command, " ")), 200); }

}  // namespace

Identity Identity::Of(const Manifest& manifest) {
  return {manifest.command, manifest.workdir, manifest.is_warm, manifest.inputs, manifest.is_kept};
}

Identity Identity::OfProcess(pid_t pid) {
  Identity job;
  std::string line = ReadProc(pid, "cmdline");
  line.resize(line.find_last_not_of('\0') + 1);
  for (const std::string_view word : Split(line, '\0')) {
    job.command.emplace_back(word);
  }
  std::error_code ignored;
  job.workdir = fs::read_symlink(fmt::format("/proc/{}/cwd", pid), ignored);
  return job;
}

Status CheckBelongs(const Image& image, const Identity& job) {
  const Manifest& manifest = image.manifest;
  std::string reason;
  if (manifest.command != job.command) {
    reason = "another command: " + Shown(manifest.command);
  } else if (manifest.workdir != job.workdir) {
    reason = "this command in another folder: " + manifest.workdir;
  } else if (manifest.is_warm != job.is_warm) {
    reason = fmt::format("this command {} --warm-start", manifest.is_warm ? "with" : "without");
  } else {
    return {};
  }
  return InputError(
      fmt::format("{} is an image of {}. Give each job a folder of its own", image.path.string(), reason));
}

Saved Save(const Criu& criu, const Shelf& shelf, pid_t root, const Identity& job, Afterwards afterwards) {
  const Holdings before = Holdings::Of(root);
  const Result<CudaUse> cuda = FindCudaUse(before, job.is_kept);
  if (!cuda) {
    return {std::unexpected(cuda.error())};
  }
  const std::vector<Obstacle> obstacles = ObstaclesIn(before, *cuda);
  if (const auto certain = std::ranges::find_if(obstacles, &Obstacle::is_certain); certain != obstacles.end()) {
    return {ExternalError(certain->reason)};
  }
  Result<TemporaryFolder> draft = Guarded([&] { return shelf.Begin(); });
  if (!draft) {
    return {std::unexpected(draft.error())};
  }
  Manifest manifest = Draft(job, before, *cuda);
  manifest.machine.criu = criu.version();

  const bool has_sockets =
      std::ranges::any_of(before.processes, [](const Holder& each) { return each.Opens("socket:"); });
  const Clock::time_point began = Clock::now();
  Status dumped = SuspendCuda(cuda->pids);
  dumped = dumped ? criu.Dump(manifest, draft->path(), has_sockets) : dumped;
  const Holdings stopped = Holdings::Of(root);
  dumped = dumped ? Guarded([&] { return NoteStopped(stopped, draft->path(), manifest); }) : dumped;
  RemoveSpareLinks(stopped);
  const auto resume = [&] {
    Continue(stopped, before);
    return ResumeCuda(cuda->pids);
  };
  if (!dumped) {
    return {std::unexpected(Explained(dumped.error(), draft->path(), obstacles)), resume()};
  }
  Saved saved;
  if (afterwards == Afterwards::kResume) {
    saved.running = resume();
  }
  manifest.pause = std::chrono::ceil<Duration>(Clock::now() - began);
  saved.image = Guarded([&] { return shelf.Commit(std::move(*draft), std::move(manifest)); });
  if (afterwards == Afterwards::kKill && saved.image) {
    KillTree(root);
  } else if (afterwards == Afterwards::kKill) {
    saved.running = resume();
  }
  return saved;
}

Result<std::string> CheckFits(const Image& image) {
  const Machine& saved = image.manifest.machine;
  const Machine here = ThisMachine();
  Result<std::string> map =
      saved.architecture == here.architecture
          ? DeviceMapFrom(saved)
          : InputError(fmt::format("it was saved on {}, and this is {}", saved.architecture, here.architecture));
  if (!map) {
    map.error().message = fmt::format("{} cannot be resumed here: {}", image.path.string(), map.error().message);
  }
  return map;
}

Status Restore(const Criu& criu, const Image& image, const std::string& device_map,
               const std::array<File, 3>& streams) {
  const Manifest& manifest = image.manifest;
  Status restored = PrepareFiles(image);
  restored = restored ? criu.Restore(image, streams) : restored;
  if (restored) {
    restored = ResumeCuda(manifest.cuda_pids, device_map);
    if (!restored) {
      KillTree(manifest.root);
    }
  }
  if (!restored) {
    const Machine& saved = manifest.machine;
    const bool differs = saved.kernel != ThisMachine().kernel || saved.criu != criu.version();
    restored.error().message =
        fmt::format("{} cannot be resumed: {}{}", image.path.string(), restored.error().message,
                    differs ? fmt::format(". It was saved on Linux {} with CRIU {}", saved.kernel, saved.criu) : "");
  }
  return restored;
}

std::string Describe(const Image& image) {
  return fmt::format("{} ({}, paused {:.1f} s)", image.path.string(),
                     FormatBytes(static_cast<double>(image.manifest.Bytes())), Seconds(image.manifest.pause));
}

}  // namespace unidle::checkpoint
