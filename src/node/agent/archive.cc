#include "node/agent/archive.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>

#include "base/gzip_writer.h"
#include "base/service.h"
#include "base/signals_blocked.h"
#include "base/text.h"
#include "node/agent/system_files.h"

namespace unidle::node::agent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStampShape = "00000000T000000Z";

std::string Stamp(Time time) {
  std::string stamp = FormatIso(time);
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':'; });
  return stamp;
}

// Others may write in a shared folder. A link there could lead to any file, and a pipe would block for good.
bool IsPlainFile(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(fs::symlink_status(path, ignored));
}

bool IsTaken(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// A power cut can leave half a line, which is dropped.
Status Compress(const std::string& path) {
  const File file = UNIDLE_TRY(File::Open(path));
  std::string held;
  Status status;
  UNIDLE_TRY(WriteGzipFile(path + ".gz", [&] {
    std::string block(std::size_t{1} << 16U, '\0');
    while (true) {
      const Result<std::size_t> count = file.Read(block);
      if (!count || *count == 0) {
        status = count ? Status() : ExternalError(path + ": " + count.error().message);
        return std::string();
      }
      held.append(block, 0, *count);
      if (const std::size_t end = held.rfind('\n'); end != std::string::npos) {
        return std::exchange(held, held.substr(end + 1)).substr(0, end + 1);
      }
    }
  }));
  return status;
}

}  // namespace

Result<Archive> Archive::Open(const ArchiveOptions& options, const std::string& hostname) {
  std::error_code ignored;
  fs::create_directories(options.folder, ignored);
  const std::string lock_path = fmt::format("{}/.{}.lock", options.folder, hostname);
  File lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!lock.is_open()) {
    return ExternalError(fmt::format("cannot write in {}: {}", options.folder, SystemError()));
  }
  // Some shared file systems have no locks, and then there is no check.
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return ExternalError(fmt::format("another agent writes the files of {} in {}", hostname, options.folder));
  }
  return Archive(options, hostname, std::move(lock));
}

// What follows the time in the name of one of our files.
std::optional<std::string_view> Archive::EndingOf(std::string_view name) const {
  if (!name.starts_with(hostname_ + "_")) {
    return std::nullopt;
  }
  name.remove_prefix(hostname_.size() + 1);
  const bool is_stamped = std::ranges::equal(name.substr(0, kStampShape.size()), kStampShape,
                                             [](char c, char shape) { return shape == '0' ? IsDigit(c) : c == shape; });
  return is_stamped ? std::optional(name.substr(kStampShape.size())) : std::nullopt;
}

// Age is counted from the newest file, so that a clock that has leapt ahead does not remove them all.
void Archive::Tidy() const {
  std::map<std::string, fs::file_time_type> files;
  fs::file_time_type newest = fs::file_time_type::min();
  for (const std::string& name : EntriesOf(options_.folder)) {
    const std::string path = fmt::format("{}/{}", options_.folder, name);
    const std::string_view ending = EndingOf(name).value_or("");
    const bool is_unfinished = ending.starts_with(".prom.gz.") && ending.ends_with(".part");
    std::error_code error;
    if (path == path_ || (!is_unfinished && !IsOneOf(ending, {".prom", ".prom.gz"})) || !IsPlainFile(path)) {
      continue;
    }
    if (const fs::file_time_type written = fs::last_write_time(path, error); !error) {
      files[path] = written;
      newest = std::max(newest, written);
    }
  }
  newest = std::min(newest, fs::file_time_type::clock::now());
  for (const auto& [path, written] : files) {
    std::error_code error;
    if (path.ends_with(".part") || newest - written > options_.keep || fs::is_empty(path, error)) {
      fs::remove(path, error);
    } else if (path.ends_with(".prom") && (IsPlainFile(path + ".gz") || !IsTaken(path + ".gz"))) {
      const Status compressed = Compress(path);
      fs::last_write_time(path + ".gz", written, error);
      fs::remove(compressed ? path : path + ".gz", error);
      if (!compressed) {
        Log(compressed.error().message);
      }
    }
  }
}

Status Archive::Append(Time time, std::string_view text) {
  if (!period_.Contains(time)) {
    period_.from = time - time.time_since_epoch() % options_.rotate;
    period_.to = period_.from + options_.rotate;
    // A name can be taken after a quick restart, or when the clock was set back.
    for (Time stamp = time; stamp == time || IsTaken(path_) || IsTaken(path_ + ".gz");
         stamp += std::chrono::seconds{1}) {
      path_ = fmt::format("{}/{}_{}.prom", options_.folder, hostname_, Stamp(stamp));
    }
    Tidy();
  }
  const SignalsBlocked blocked;  // One that ends the process would cut the write short.
  // Opened each time, so that the file can be moved away or removed.
  const File file(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644));
  if (!file.is_open()) {
    return ExternalError(fmt::format("cannot write {}: {}", path_, SystemError()));
  }
  const auto size = static_cast<off_t>(file.Size());
  Status written = file.Write(text);
  // NFS takes a write, and tells of a full disk or quota only when it is sent.
  if (written && fdatasync(file.descriptor()) != 0 && errno != EINVAL) {
    written = ExternalError(SystemError());
  }
  if (written) {
    return {};
  }
  const Status failure = ExternalError(fmt::format("cannot write {}: {}", path_, written.error().message));
  // The next record must not follow half a line.
  if ((size == 0 ? unlink(path_.c_str()) : ftruncate(file.descriptor(), size)) != 0) {
    period_ = kNever;
  }
  return failure;
}

}  // namespace unidle::node::agent
