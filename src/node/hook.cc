#include "node/hook.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "base/file.h"
#include "base/input_limits.h"
#include "formats/job/readers.h"

namespace unidle::node {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostRecords = 4096;

// Not synced to disk, which would delay the job's start for nothing.
Status Put(const fs::path& path, std::string_view content) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::ofstream file(path, std::ios::binary);
  file << content << std::flush;
  return file ? Status() : ExternalError(fmt::format("cannot write {}: {}", path.string(), SystemError()));
}

Result<TemporaryFolder> MakeFolder(const fs::path& place) {
  std::error_code ignored;
  // PYTHONPATH cannot hold a colon.
  if (!place.empty() && !fs::absolute(place, ignored).string().contains(':')) {
    if (Result<TemporaryFolder> folder = TemporaryFolder::Create(place / ".unidle-")) {
      return folder;
    }
  }
  return TemporaryFolder::Create();
}

}  // namespace

Status UnpackHook(const fs::path& folder) {
  for (const EmbeddedFile& file : HookFiles()) {
    UNIDLE_TRY(Put(folder / file.path, file.content));
  }
  const std::string path = Environment("PYTHONPATH");
  setenv("PYTHONPATH", (folder.string() + (path.empty() ? "" : ":") + path).c_str(), 1);
  return {};
}

Result<Hook> Hook::Install(const fs::path& place, const TraceRequest& trace) {
  TemporaryFolder folder = UNIDLE_TRY(MakeFolder(place));
  UNIDLE_TRY(UnpackHook(folder.path()));
  UNIDLE_TRY(
      Put(folder.path() / "options", fmt::format("{}\n{}\n{}", trace.after, trace.steps, trace.folder.string())));
  std::error_code ignored;
  fs::create_directory(folder.path() / "records", ignored);
  return Hook(folder.Release());
}

bool Hook::SawTorch() const {
  std::error_code ignored;
  return !records_.empty() || fs::exists(folder_ / "torch-seen", ignored);
}

std::vector<TorchProcess> Hook::Processes() {
  for (const std::string& path : ListFolder(folder_ / "records").value_or(std::vector<std::string>())) {
    if (path.ends_with(".json") && (records_.size() < kMostRecords || records_.contains(path))) {
      if (Result<TorchProcess> process = ParseHookRecord(ReadWholeFile(path, limits::kMib).value_or(""))) {
        records_[path] = std::move(*process);
      }
    }
  }
  std::vector<TorchProcess> processes;
  std::ranges::transform(records_, std::back_inserter(processes), [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(processes, {}, [](const TorchProcess& process) {
    return std::pair(process.rank.value_or(INT32_MAX), -process.steps);
  });
  return processes;
}

void Hook::Remove() const {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

}  // namespace unidle::node
