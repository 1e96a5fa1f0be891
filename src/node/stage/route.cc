#include "node/stage/route.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>

#include "base/amounts.h"
#include "base/crc.h"
#include "base/escape.h"
#include "base/host_name.h"
#include "base/progress.h"
#include "base/text.h"
#include "node/stage/file_roles.h"
#include "node/stage/source.h"

namespace unidle::node::stage {
namespace {

namespace fs = std::filesystem;

// Record locks and flock do not see each other, so one folder carries both, and holds no file of ours.
struct flock PresenceLock(const Path& remote, short type) {
  return {
      .l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(Fnv1a(remote.string()) >> 34U), .l_len = 1};
}

// A folder that cannot be read is left out here, and reported when its files are to be sent.
Result<Listing> ListLocal(const Path& root, const Crew& crew) {
  return Walk(root, crew, [&](const Entry& entry) -> Result<bool> {
    return IsCargo(entry) &&
           (entry.kind != Kind::kFolder || access((root / entry.path).c_str(), R_OK | X_OK) == 0 || errno != EACCES);
  });
}

bool IsSetAside(const Route& route, const Entry& local) {
  return IsCopy(Look(route.remote() / kUnfinished / local.path), local);
}

bool NeedsFetching(const Route& route, const Entry& remote, const Entry* local) {
  if (local == nullptr || IsCopy(*local, remote)) {
    return local == nullptr;
  }
  if (local->modified_ns <= remote.modified_ns || IsSetAside(route, *local)) {
    return true;
  }
  const File file(open((route.local() / local->path).c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  return WholenessOf(file, *local) == Wholeness::kCutShort;
}

Status CheckRoom(const Route& route, std::int64_t bytes) {
  struct statfs disk{};
  if (statfs(route.local().c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return {};
  }
  const double free = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize);
  if (static_cast<double>(bytes) <= free) {
    return {};
  }
  return ExternalError(fmt::format(
      "{} has {} for the job to resume from, and {} has {} free; remove old checkpoints "
      "there, or give --drain-no-fetch",
      route.remote().string(), FormatBytes(static_cast<double>(bytes)), route.local().string(), FormatBytes(free)));
}

// False if REMOTE changed meanwhile, as it does when another node's job is ahead of this one.
Result<bool> FetchOnce(const Route& route, const Listing& remote, const Listing& local, const Crew& crew,
                       std::int64_t& fetched_files) {
  Shipment shipment = route.Inbound();
  shipment.Sweep();
  std::vector<Parcel> parcels;
  std::int64_t bytes = 0;
  for (const Entry& entry : remote) {
    const Entry* here = Find(local, entry.path);
    if (here != nullptr && (here->kind == Kind::kFolder) != (entry.kind == Kind::kFolder)) {
      return InputError(fmt::format("{} is a folder in only one of {} and {}", Quoted(entry.path),
                                    route.local().string(), route.remote().string()));
    }
    if (entry.kind == Kind::kFolder) {
      UNIDLE_TRY(shipment.MakeFolders(entry.path));
    } else if (NeedsFetching(route, entry, here)) {
      parcels.push_back({.entry = entry});
      bytes += entry.size;
    }
  }
  UNIDLE_TRY(CheckRoom(route, bytes));
  std::atomic<bool> changed = false;
  UNIDLE_TRY(crew.Each(parcels.size(), [&](std::size_t i) -> Status {
    const Result<bool> carried = shipment.Carry(parcels[i]);
    if (carried == false) {
      changed = true;
      parcels[i].temporary.clear();
    }
    return carried ? Status() : std::unexpected(carried.error());
  }));
  for (Parcel& parcel : parcels) {
    if (!parcel.temporary.empty()) {
      UNIDLE_TRY(shipment.Place(parcel));
      ++fetched_files;
    }
  }
  return !changed;
}

}  // namespace

Result<Route> Route::Parse(const std::string& text) {
  const auto [local, remote] = Cut(text, ':');
  const std::string start = "--drain " + Quoted(text) + ": ";
  if (local.empty() || remote.empty()) {
    return InputError(start + "write LOCAL:REMOTE, as in /local/ckpt:/shared/ckpt");
  }
  if (LooksRemote(remote)) {
    return InputError(start + "REMOTE must be a mounted folder; start it with ./ if its name has a colon");
  }
  if (IsWithin(local, remote) || IsWithin(remote, local)) {
    return InputError(start + "neither folder may be inside the other");
  }
  return Route(local, remote);
}

Status Route::Open() {
  for (Path* folder : {&remote_, &local_}) {
    std::error_code error;
    fs::create_directories(*folder, error);
    const Path whole = error ? Path() : fs::canonical(*folder, error);
    if (error) {
      return ExternalError(fmt::format("cannot make {}: {}", folder->string(), error.message()));
    }
    struct statfs disk{};
    if (access(whole.c_str(), R_OK | W_OK | X_OK) != 0 || statfs(whole.c_str(), &disk) != 0) {
      return Failure("write", *folder);
    }
    remote_type_ = folder == &remote_ ? disk.f_type : remote_type_;
    *folder = whole;
  }
  if (IsWithin(local_, remote_) || IsWithin(remote_, local_) || IsOneFolder()) {
    return InputError(fmt::format("--drain: {} and {} lead to the same files", local_.string(), remote_.string()));
  }
  return {};
}

// Two mounts of the same storage have nothing in common but their files.
bool Route::IsOneFolder() const {
  const Result<TemporaryFolder> probe = TemporaryFolder::Create(local_ / (std::string(kOwnPrefix) + "probe-"));
  return probe && Look(remote_ / probe->path().filename());
}

// Otherwise one job would resume from another's files, and they would replace its own in REMOTE.
Status Route::ClaimLocal() const {
  constexpr const char* kAttribute = "user.unidle.remote";
  std::string earlier(PATH_MAX, '\0');
  const ssize_t length = getxattr(local_.c_str(), kAttribute, earlier.data(), earlier.size());
  earlier.resize(static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
  if (!earlier.empty() && earlier != remote_.string()) {
    const Listing found = UNIDLE_TRY(ListLocal(local_, Crew()));
    struct flock lock = PresenceLock(earlier, F_WRLCK);
    const bool is_in_use = fcntl(OpenFolder(local_).descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (is_in_use || std::ranges::any_of(found, [](const Entry& entry) { return entry.kind != Kind::kFolder; })) {
      return InputError(fmt::format("--drain: {} is for the files of {}; give {} a local folder of its own",
                                    local_.string(), earlier, remote_.string()));
    }
  }
  setxattr(local_.c_str(), kAttribute, remote_.c_str(), remote_.native().size(), 0);
  return {};
}

Status Route::CheckRemote() const {
  struct statfs disk{};
  if (statfs(remote_.c_str(), &disk) != 0) {
    return Failure("reach", remote_);
  }
  return disk.f_type == remote_type_
             ? Status()
             : ExternalError(remote_.string() + " is no longer on the storage that it was on; is it mounted?");
}

std::string Route::Mark() const { return fmt::format("{:016x}", Fnv1a(local_.string(), Fnv1a(HostName()))); }

// Without locks, two processes may do the same work, which does no harm.
File Route::TakeTurn() const {
  File turn = OpenFolder(local_);
  std::ignore = Lock(turn, local_, Locking::kAlone);
  return turn;
}

bool Route::IsTurnFree() const { return Lock(OpenFolder(local_), local_, Locking::kAloneIfFree).value_or(true); }

File Route::Join() const {
  File presence = OpenFolder(local_);
  struct flock lock = PresenceLock(remote_, F_RDLCK);
  fcntl(presence.descriptor(), F_OFD_SETLK, &lock);
  return presence;
}

void Route::Leave(const File& presence) const {
  struct flock lock = PresenceLock(remote_, F_UNLCK);
  fcntl(presence.descriptor(), F_OFD_SETLK, &lock);
}

bool Route::HasOthers(const File& presence) const {
  struct flock lock = PresenceLock(remote_, F_WRLCK);
  return fcntl(presence.descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool IsCopy(const std::optional<Entry>& one, const Entry& other) {
  return one && one->kind == other.kind && one->modified_ns == other.modified_ns &&
         (other.kind == Kind::kLink || one->size == other.size);
}

Result<Listing> FetchBack(const Route& route, bool only_compare, std::size_t threads, std::int64_t& fetched_files) {
  Progress progress;
  const Crew crew{threads, [&] { progress.Show("Fetching earlier files from " + route.remote().string()); }};
  Listing remote;
  Listing local = UNIDLE_TRY(ListLocal(route.local(), crew));
  for (int attempt = 1; !only_compare; ++attempt) {
    remote = UNIDLE_TRY(Walk(route.remote(), crew, IsCargo));
    const bool is_done = UNIDLE_TRY(FetchOnce(route, remote, local, crew, fetched_files));
    local = UNIDLE_TRY(ListLocal(route.local(), crew));
    if (is_done) {
      break;
    }
    if (attempt == 5) {
      return ExternalError(route.remote().string() +
                           " keeps changing while it is fetched; does another job write there?");
    }
  }
  // A file that is older than REMOTE's is left over from before the job went to another node, and must not replace it.
  std::erase_if(local, [&](const Entry& entry) {
    const Entry* fetched = Find(remote, entry.path);
    const std::optional<Entry> there = fetched != nullptr ? *fetched : Look(route.remote() / entry.path);
    return entry.kind == Kind::kFolder ||
           !((there && there->modified_ns >= entry.modified_ns) || IsSetAside(route, entry));
  });
  return local;
}

}  // namespace unidle::node::stage
