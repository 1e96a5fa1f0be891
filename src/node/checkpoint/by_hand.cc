#include "node/checkpoint/by_hand.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/text.h"
#include "node/checkpoint/kept_job.h"
#include "node/checkpoint/say.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration kLockTime = 5s;

// Under its old id, so that it can be signalled and saved again as before.
Result<int> ResumeInPlace(const Criu& criu, Shelf shelf, const Image& image, const std::string& device_map) {
  node::BlockSignals();
  UnblockForCriu();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Relay relay = UNIDLE_TRY(Relay::Start());
  UNIDLE_TRY(Restore(criu, image, device_map, relay.streams()));
  node::BlockSignals();
  relay.LetGo();
  shelf.Unlock();
  Say(fmt::format("resumed from {} as process {}", image.path.string(), image.manifest.root));
  const node::Exit exit = node::Child::Adopt(image.manifest.root).Wait([](pid_t) {});
  relay.Finish();
  return exit.status;
}

Result<int> ResumeKept(Charge charge) {
  const node::Started job = StartKept(std::move(charge));
  if (!job) {
    return job.error().message.empty() ? Result<int>(W_EXITCODE(job.error().exit_code, 0))
                                       : ExternalError(job.error().message);
  }
  const node::Exit exit = (*job)->Wait([](pid_t) {});
  return exit.status;
}

// Two copies would write to the same files.
Status CheckHasEnded(const Manifest& manifest) {
  const auto process = manifest.is_kept ? std::nullopt : node::SampleProcess(manifest.root);
  if (process && node::IsRunning(*process) && Identity::OfProcess(manifest.root).command == manifest.command) {
    return InputError(fmt::format("the job is still running, as process {}; end it first", manifest.root));
  }
  return {};
}

}  // namespace

Result<Image> SaveProcess(pid_t pid, const fs::path& folder, Afterwards afterwards, int keep) try {
  if (!node::SampleProcess(pid)) {
    return InputError(fmt::format("there is no process {}", pid));
  }
  const Criu criu = UNIDLE_TRY(Criu::Find());
  const Identity job = Identity::OfProcess(pid);
  Shelf shelf = UNIDLE_TRY(Shelf::Open(folder));
  UNIDLE_TRY(shelf.Lock(kLockTime));
  if (const std::optional<Image> newest = UNIDLE_TRY(shelf.Peek())) {
    UNIDLE_TRY(CheckBelongs(*newest, job));
  }
  node::BlockSignals();
  UnblockForCriu();
  Saved saved = Save(criu, shelf, pid, job, afterwards);
  if (saved.image) {
    shelf.Prune(keep);
  }
  if (!saved.running) {
    return ExternalError(fmt::format("{}. The job cannot use its GPU any more: {}",
                                     saved.image ? "saved " + Describe(*saved.image) : saved.image.error().message,
                                     saved.running.error().message));
  }
  if (!saved.image) {
    return ExternalError(fmt::format("process {} could not be saved: {}", pid, saved.image.error().message));
  }
  return std::move(saved.image);
} catch (const fs::filesystem_error& error) {
  return ExternalError(error.what());
}

Result<int> ResumeAndWait(const fs::path& place) try {
  if (!fs::is_directory(place)) {
    return InputError(place.string() + " is no folder");
  }
  const fs::path whole = fs::canonical(place);
  const bool is_image = Shelf::IsImage(whole);
  Shelf shelf = UNIDLE_TRY(Shelf::Open(is_image ? whole.parent_path() : whole));
  if (shelf.IsEmpty()) {
    return InputError(place.string() + " holds no image");
  }
  Criu criu = UNIDLE_TRY(Criu::Find());
  UNIDLE_TRY(shelf.Lock(kLockTime));
  std::optional<Image> image = UNIDLE_TRY(shelf.Newest(is_image ? whole : fs::path()));
  if (!image) {
    return InputError(place.string() + " holds no image");
  }
  const Manifest& manifest = image->manifest;
  UNIDLE_TRY(CheckHasEnded(manifest));
  std::string device_map = UNIDLE_TRY(CheckFits(*image));
  if (manifest.has_terminal && isatty(STDIN_FILENO) == 0) {
    return InputError(image->path.string() + " had a terminal, and must be resumed in one");
  }
  const auto taken =
      std::ranges::find_if(manifest.ids, [](pid_t id) { return fs::exists(fmt::format("/proc/{}", id)); });
  if (!manifest.is_kept && taken == manifest.ids.end()) {
    return ResumeInPlace(criu, std::move(shelf), *image, device_map);
  }
  if (manifest.has_terminal) {
    return ExternalError(fmt::format("{} needs the process id {}, which is taken", image->path.string(), *taken));
  }
  Identity job = Identity::Of(manifest);
  job.is_kept = true;
  return ResumeKept({{.criu = true, .keep = INT_MAX},
                     std::move(job),
                     std::move(criu),
                     std::move(shelf),
                     std::move(image),
                     std::move(device_map)});
} catch (const fs::filesystem_error& error) {
  return ExternalError(error.what());
}

}  // namespace unidle::checkpoint
