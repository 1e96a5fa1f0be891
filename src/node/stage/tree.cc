#include "node/stage/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

namespace unidle::node::stage {
namespace {

std::int64_t Nanoseconds(const statx_timestamp& time) {
  constexpr std::int64_t kMostSeconds = INT64_MAX / kSecondNs - 1;
  return std::clamp<std::int64_t>(time.tv_sec, -kMostSeconds, kMostSeconds) * kSecondNs + time.tv_nsec;
}

Kind KindOf(mode_t mode) {
  if (S_ISREG(mode) || S_ISDIR(mode)) {
    return S_ISREG(mode) ? Kind::kFile : Kind::kFolder;
  }
  return S_ISLNK(mode) ? Kind::kLink : Kind::kOther;
}

std::optional<Entry> LookAt(int folder, const char* name, int flags) {
  constexpr unsigned kWanted = STATX_TYPE | STATX_MODE | STATX_SIZE | STATX_MTIME | STATX_CTIME | STATX_BTIME;
  struct statx status{};
  if (statx(folder, name, flags, kWanted, &status) != 0) {
    return std::nullopt;
  }
  Entry entry{.kind = KindOf(status.stx_mode),
              .mode = status.stx_mode & 0777U,
              .size = static_cast<std::int64_t>(status.stx_size),
              .modified_ns = Nanoseconds(status.stx_mtime),
              .changed_ns = Nanoseconds(status.stx_ctime),
              .born_ns = (status.stx_mask & STATX_BTIME) != 0 ? Nanoseconds(status.stx_btime) : 0};
  if (entry.kind == Kind::kLink) {
    std::array<char, PATH_MAX> target{};
    const ssize_t length = readlinkat(folder, name, target.data(), target.size());
    if (length < 0) {
      return std::nullopt;
    }
    entry.target.assign(target.data(), static_cast<std::size_t>(length));
  }
  return entry;
}

// Nothing on failure, with errno set.
std::optional<std::vector<std::string>> NamesAt(int parent, const char* name) {
  const int descriptor = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR* folder = descriptor < 0 ? nullptr : fdopendir(descriptor);
  if (folder == nullptr) {
    return std::nullopt;
  }
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* item = readdir(folder)) {
    if (const std::string_view text = item->d_name; text != "." && text != "..") {
      names.emplace_back(text);
    }
    errno = 0;
  }
  const int error = errno;
  closedir(folder);
  errno = error;
  return error == 0 ? std::optional(std::move(names)) : std::nullopt;
}

Result<std::vector<std::string>> PathsIn(const Path& root, const std::vector<std::string>& folders, const Crew& crew) {
  std::vector<std::vector<std::string>> names(folders.size());
  UNIDLE_TRY(crew.Each(folders.size(), [&](std::size_t i) -> Status {
    const Path folder = folders[i].empty() ? root : root / folders[i];
    auto found = NamesAt(AT_FDCWD, folder.c_str());
    if (!found && (errno != ENOENT || folders[i].empty())) {
      return Failure("read", folder);
    }
    names[i] = std::move(found).value_or(std::vector<std::string>());
    return {};
  }));
  std::vector<std::string> paths;
  for (std::size_t i = 0; i < folders.size(); ++i) {
    for (const std::string& name : names[i]) {
      paths.push_back(folders[i].empty() ? name : folders[i] + "/" + name);
    }
  }
  return paths;
}

Status RemoveAt(int parent, const std::string& name, const Path& path, dev_t device) {
  if (unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) {
    return {};
  }
  if (errno != EISDIR) {
    return Failure("remove", path);
  }
  // Of a mount point, rmdir says that it is busy before it says that it is not empty.
  if (unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0) {
    return {};
  }
  struct stat status{};
  if (errno == EBUSY || fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 || status.st_dev != device) {
    return ExternalError(fmt::format("cannot remove {}: something is mounted there", path.string()));
  }
  if ((status.st_mode & S_IRWXU) != S_IRWXU) {
    fchmodat(parent, name.c_str(), S_IRWXU, AT_SYMLINK_NOFOLLOW);
  }
  const File folder(openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  const auto names = folder.is_open() ? NamesAt(folder.descriptor(), ".") : std::nullopt;
  if (!names) {
    return Failure("remove", path);
  }
  for (const std::string& inner : *names) {
    UNIDLE_TRY(RemoveAt(folder.descriptor(), inner, path / inner, device));
  }
  return unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0 ? Status() : Failure("remove", path);
}

}  // namespace

std::unexpected<Error> Failure(std::string_view verb, const Path& path) {
  const std::string cause = SystemError();
  return ExternalError(fmt::format("cannot {} {}: {}", verb, path.string(), cause));
}

std::optional<Entry> Look(const Path& path, bool follow) {
  return LookAt(AT_FDCWD, path.c_str(), follow ? 0 : AT_SYMLINK_NOFOLLOW);
}

std::optional<Entry> Look(const File& file) {
  return LookAt(file.descriptor(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC);
}

// A level at a time, so that one folder of a million files is shared out as well as a million folders.
Result<Listing> Walk(const Path& root, const Crew& crew, const Visit& visit) {
  Listing listing;
  const std::string prefix = root.string() + "/";
  for (std::vector<std::string> folders{""}; !folders.empty();) {
    std::vector<std::string> paths = UNIDLE_TRY(PathsIn(root, folders, crew));
    const std::size_t first = listing.size();
    listing.resize(first + paths.size());
    UNIDLE_TRY(crew.EachApart(paths.size(), [&](std::size_t i) -> Status {
      const std::string whole = prefix + paths[i];
      std::optional<Entry> entry = LookAt(AT_FDCWD, whole.c_str(), AT_SYMLINK_NOFOLLOW);
      if (!entry) {
        return errno == ENOENT ? Status() : Failure("read", whole);
      }
      entry->path = std::move(paths[i]);
      const Result<bool> wanted = visit ? visit(*entry) : true;
      if (wanted.value_or(false)) {
        listing[first + i] = std::move(*entry);
      }
      return wanted ? Status() : std::unexpected(wanted.error());
    }));
    folders.clear();
    for (std::size_t i = first; i < listing.size(); ++i) {
      if (listing[i].kind == Kind::kFolder) {
        folders.push_back(listing[i].path);
      }
    }
  }
  std::erase_if(listing, [](const Entry& entry) { return entry.path.empty(); });
  std::ranges::sort(listing, {}, &Entry::path);
  return listing;
}

Result<std::vector<std::string>> Names(const Path& folder) {
  auto names = NamesAt(AT_FDCWD, folder.c_str());
  if (!names) {
    return Failure("read", folder);
  }
  return std::move(*names);
}

Status RemoveTree(const Path& path) {
  const File parent = OpenFolder(path.parent_path());
  struct stat status{};
  if (!parent.is_open() || fstat(parent.descriptor(), &status) != 0) {
    return errno == ENOENT ? Status() : Failure("remove", path);
  }
  return RemoveAt(parent.descriptor(), path.filename(), path, status.st_dev);
}

bool IsWithin(const Path& inner, const Path& outer) {
  std::error_code ignored;
  const Path wanted = std::filesystem::weakly_canonical(std::filesystem::absolute(outer, ignored) / "", ignored);
  Path step = std::filesystem::weakly_canonical(std::filesystem::absolute(inner, ignored), ignored);
  for (; step.has_relative_path(); step = step.parent_path()) {
    if (step / "" == wanted / "" || std::filesystem::equivalent(step, outer, ignored)) {
      return true;
    }
  }
  return wanted == "/";
}

Result<std::int64_t> CopyRange(const File& from, const Path& from_name, const File& to, const Path& to_name,
                               std::int64_t offset, std::int64_t length) {
  constexpr std::int64_t kBlockBytes = 1 << 20;
  thread_local const auto block = std::make_unique_for_overwrite<char[]>(kBlockBytes);
  std::int64_t done = 0;
  while (done < length) {
    const ssize_t count = pread(from.descriptor(), block.get(),
                                static_cast<std::size_t>(std::min(kBlockBytes, length - done)), offset + done);
    if (count == 0) {
      break;
    }
    if (count < 0 && errno != EINTR) {
      return Failure("read", from_name);
    }
    for (ssize_t at = 0; at < count;) {
      const ssize_t written =
          pwrite(to.descriptor(), block.get() + at, static_cast<std::size_t>(count - at), offset + done);
      if (written < 0 && errno != EINTR) {
        return Failure("write", to_name);
      }
      at += std::max<ssize_t>(written, 0);
      done += std::max<ssize_t>(written, 0);
    }
  }
  return done;
}

std::array<timespec, 2> TimesOf(const Entry& entry) {
  const std::int64_t part = (entry.modified_ns % kSecondNs + kSecondNs) % kSecondNs;
  return {{{0, UTIME_OMIT}, {(entry.modified_ns - part) / kSecondNs, part}}};
}

Result<bool> Lock(const File& folder, const Path& name, Locking how) {
  const int operation = how == Locking::kShared ? LOCK_SH : (how == Locking::kAlone ? LOCK_EX : LOCK_EX | LOCK_NB);
  while (flock(folder.descriptor(), operation) != 0) {
    if (errno == EWOULDBLOCK) {
      return false;
    }
    if (errno != EINTR) {
      return ExternalError(Failure("lock", name).error().message + "; it must be on a local disk");
    }
  }
  return true;
}

File OpenFolder(const Path& path) { return File(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)); }

}  // namespace unidle::node::stage
