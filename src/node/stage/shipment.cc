#include "node/stage/shipment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

namespace unidle::node::stage {
namespace {

const std::string kPartPrefix = std::string(kOwnPrefix) + "part-";

// A rename or a removal moves only the inode's time.
bool HasSameBytes(const std::optional<Entry>& now, const Entry& listed) {
  return now && now->size == listed.size && now->modified_ns == listed.modified_ns;
}

// A link to elsewhere in the tree must lead to the copy.
std::string TargetIn(const Path& from, const Entry& link) {
  const Path target = Path(link.target).lexically_normal();
  std::error_code ignored;
  if (!target.is_absolute() || !IsWithin(target.parent_path(), from)) {
    return link.target;
  }
  return (std::filesystem::weakly_canonical(target.parent_path(), ignored) / target.filename())
      .lexically_relative((from / link.path).parent_path());
}

}  // namespace

Shipment::~Shipment() {
  for (const Path& temporary : temporaries_) {
    unlink(temporary.c_str());
  }
}

// The temporary file is at the top, so that a checkpoint's folder is not seen long before its files.
Result<bool> Shipment::Carry(Parcel& parcel) {
  const Entry& entry = parcel.entry;
  const Path from_name = from_ / entry.path;
  const Path to_name = to_ / entry.path;
  {
    const std::scoped_lock lock(mutex_);
    std::random_device random;
    parcel.temporary = to_ / fmt::format("{}{}-{:08x}{:08x}", kPartPrefix, mark_, random(), random());
    temporaries_.insert(parcel.temporary);
  }
  if (entry.kind == Kind::kLink) {
    if (symlink(TargetIn(from_, entry).c_str(), parcel.temporary.c_str()) != 0) {
      return Failure("write", to_name);
    }
    utimensat(AT_FDCWD, parcel.temporary.c_str(), TimesOf(entry).data(), AT_SYMLINK_NOFOLLOW);
    return true;
  }
  File from = std::move(parcel.file);
  if (!parcel.content && !from.is_open()) {
    from = File(open(from_name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (!from.is_open()) {
      return errno == ENOENT ? Result<bool>(false) : Failure("read", from_name);
    }
  }
  const File to(open(parcel.temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry.mode));
  if (!to.is_open() || (parcel.content && !to.Write(*parcel.content))) {
    return Failure("write", to_name);
  }
  if (!parcel.content) {
    const std::int64_t copied = UNIDLE_TRY(CopyRange(from, from_name, to, to_name, 0, entry.size));
    if (copied != entry.size || !(parcel.may_grow || HasSameBytes(Look(from), entry))) {
      return false;
    }
  }
  // On a network, a write that is flushed later would move the time again. Not every file system lets it be set.
  if (fsync(to.descriptor()) != 0) {
    return Failure("write", to_name);
  }
  futimens(to.descriptor(), TimesOf(entry).data());
  return true;
}

Status Shipment::MakeFolders(const std::string& path, const std::string& folder) {
  const Path whole = folder.empty() ? to_ / path : to_ / folder / path;
  if ((path.empty() && folder.empty()) || made_.contains(whole)) {
    return {};
  }
  if (!path.empty()) {
    UNIDLE_TRY(MakeFolders(ParentOf(path), folder));
  }
  // A private folder stays private.
  const std::uint32_t mode = Look(from_ / path).value_or(Entry{.mode = 0700}).mode | 0700U;
  if (mkdir(whole.c_str(), mode) == 0) {
    unsynced_.insert(path.empty() ? to_ : whole.parent_path());
  } else if (errno != EEXIST) {
    return Failure("make", whole);
  }
  made_.insert(whole);
  return {};
}

Status Shipment::Place(Parcel& parcel, const std::string& folder) {
  const Path name = to_ / folder / parcel.entry.path;
  UNIDLE_TRY(MakeFolders(ParentOf(parcel.entry.path), folder));
  if (rename(parcel.temporary.c_str(), name.c_str()) != 0) {
    return Failure("write", name);
  }
  temporaries_.erase(parcel.temporary);
  unsynced_.insert(name.parent_path());
  return {};
}

Status Shipment::KeepEarlier(const std::string& path, const std::string& folder) {
  const Path name = to_ / path;
  const Path kept = to_ / folder / path;
  UNIDLE_TRY(MakeFolders(ParentOf(path), folder));
  unlink(kept.c_str());
  if (link(name.c_str(), kept.c_str()) != 0 && rename(name.c_str(), kept.c_str()) != 0) {
    return Failure("write", kept);
  }
  unsynced_.insert(kept.parent_path());
  return {};
}

Status Shipment::Sync() {
  for (const Path& path : unsynced_) {
    const File folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    // Where a folder cannot be synced, its server has done so before it answered.
    if (!folder.is_open() || (fsync(folder.descriptor()) != 0 && errno != EINVAL && errno != ENOTSUP)) {
      return Failure("sync", path);
    }
  }
  unsynced_.clear();
  return {};
}

void Shipment::Sweep() const {
  const auto yesterday = std::chrono::system_clock::now() - std::chrono::days{1};
  const std::int64_t stale_ns = std::chrono::nanoseconds(yesterday.time_since_epoch()).count();
  for (const std::string& name : Names(to_).value_or(std::vector<std::string>())) {
    if (name.starts_with(kPartPrefix) &&
        (name.starts_with(kPartPrefix + mark_) || Look(to_ / name).value_or(Entry()).changed_ns < stale_ns)) {
      unlink((to_ / name).c_str());
    }
  }
}

}  // namespace unidle::node::stage
