#include "node/stage/cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>

#include "base/amounts.h"
#include "base/crc.h"
#include "base/text.h"

namespace unidle::node::stage {
namespace {

namespace fs = std::filesystem;

// Backup programs know this file by its name and first line, and pass the folder over.
constexpr const char* kTagName = "CACHEDIR.TAG";
constexpr std::string_view kTagStart = "Signature: 8a477f597d28d172789f06886806bc55\n# unidle stage, layout ";
constexpr std::string_view kLayout = "1\n";
constexpr const char* kUsage = "usage";
constexpr std::string_view kEvicted = ".evicted";
constexpr std::size_t kHashDigits = 16;
constexpr std::int64_t kBlockBytes = 4096;

bool IsSetName(std::string_view name) {
  return name.size() > kHashDigits && name.find_last_not_of("0123456789abcdef") == name.size() - kHashDigits - 1 &&
         name[name.size() - kHashDigits - 1] == '-';
}

std::string SetName(const std::string& name, const std::string& identity) {
  std::string plain = name.empty() ? "set" : name.substr(0, 40);
  std::ranges::replace_if(plain, [](char c) { return !IsLetter(c) && !IsDigit(c) && c != '-'; }, '_');
  return fmt::format("{}-{:016x}", plain, Fnv1a(identity));
}

Status CheckTag(const Path& root) {
  const Path tag = root / kTagName;
  const std::string text = ReadWholeFile(tag, 4096).value_or("");
  if (text.starts_with(kTagStart)) {
    return text.substr(kTagStart.size()) == kLayout
               ? Status()
               : InputError(root.string() + ": a later unidle made this cache; use that one, or another --cache");
  }
  const std::vector<std::string> names = UNIDLE_TRY(Names(root));
  // A kill may have left the tag under its temporary name.
  if (!text.empty() ||
      !std::ranges::all_of(names, [](const std::string& name) { return name.starts_with(kTagName); })) {
    return InputError(root.string() + " holds files that unidle did not put there; choose another --cache");
  }
  return WriteWholeFile(tag, std::string(kTagStart) + std::string(kLayout));
}

struct Neighbour {
  Path path;
  Room taken;
  Room to_come;
  std::int64_t used_ns = 0;
};

Neighbour ReadNeighbour(const Path& path) {
  std::array<std::int64_t, 4> numbers{};
  const std::string text = ReadWholeFile(path / kUsage, 4096).value_or("");
  const std::vector<std::string_view> words = SplitWords(text);
  for (std::size_t i = 0; i < std::min(words.size(), numbers.size()); ++i) {
    numbers[i] = std::clamp<std::int64_t>(ParseInteger(words[i]).value_or(0), 0, std::int64_t{1} << 52U);
  }
  const Room to_come{numbers[2], numbers[3]};
  return {path, Room{numbers[0], numbers[1]} - to_come, to_come, Look(path / kUsage).value_or(Entry()).modified_ns};
}

// Its lock, if no process is staging it. A hold is only ever taken under that lock.
std::optional<File> TakeIfIdle(const Path& set) {
  File lock = OpenFolder(set);
  return lock.is_open() && Lock(lock, set, Locking::kAloneIfFree) == true ? std::optional(std::move(lock))
                                                                          : std::nullopt;
}

bool IsHeld(const Path& set) {
  const auto names = Names(set);
  return !names || std::ranges::any_of(*names, [&](const std::string& name) {
    const File copy = OpenFolder(set / name);
    return copy.is_open() && Lock(copy, set / name, Locking::kAloneIfFree) != true;
  });
}

// Least recently used first. It also finishes any eviction that was cut short.
Result<std::vector<Neighbour>> Neighbours(const Path& root, const Path& own) {
  std::vector<Neighbour> sets;
  for (const std::string& name : UNIDLE_TRY(Names(root))) {
    if (name.ends_with(kEvicted) && IsSetName(name.substr(0, name.size() - kEvicted.size()))) {
      std::ignore = RemoveTree(root / name);
    } else if (IsSetName(name) && root / name != own && OpenFolder(root / name).is_open()) {
      sets.push_back(ReadNeighbour(root / name));
    }
  }
  std::ranges::sort(sets, {}, &Neighbour::used_ns);
  return sets;
}

std::string Bytes(std::int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

Status Refusal(const Path& root, const Claim& claim, std::int64_t over_limit, Room lacking) {
  const std::string start =
      fmt::format("no room in {} for this set of {}, even without the sets that no job holds: ", root.string(),
                  Bytes(claim.whole.bytes));
  if (over_limit > 0) {
    return ExternalError(start + "it is " + Bytes(over_limit) + " over --cache-size");
  }
  return ExternalError(start + "the disk lacks " +
                       (lacking.bytes > 0 ? Bytes(lacking.bytes) + ", with what --keep-free keeps"
                                          : Counted(static_cast<std::size_t>(lacking.inodes), "inode")));
}

}  // namespace

Room RoomFor(const Entry& entry) {
  return {entry.kind == Kind::kFolder ? kBlockBytes : (entry.size + kBlockBytes - 1) / kBlockBytes * kBlockBytes, 1};
}

// In place and at one length, so that it works on a full disk.
void Set::Declare(Room whole, Room to_come) const {
  const File file(open((path_ / kUsage).c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  std::ignore =
      file.Write(fmt::format("{:19} {:19} {:19} {:19}\n", whole.bytes, whole.inodes, to_come.bytes, to_come.inodes));
}

void NoteUse(const Path& set) { utimensat(AT_FDCWD, (set / kUsage).c_str(), nullptr, AT_SYMLINK_NOFOLLOW); }

Result<Path> Cache::RootIn(const Path& folder) {
  std::error_code error;
  const Path whole = fs::weakly_canonical(fs::absolute(folder, error), error);
  if (error) {
    return ExternalError(fmt::format("cannot use {}: {}", folder.string(), error.message()));
  }
  return whole / fmt::format("unidle-{}", geteuid());
}

Result<Cache> Cache::Open(const Path& root, Limits limits) {
  std::error_code error;
  fs::create_directories(root.parent_path(), error);
  if (error) {
    return ExternalError(fmt::format("cannot make {}: {}", root.parent_path().string(), error.message()));
  }
  if (mkdir(root.c_str(), 0700) != 0 && errno != EEXIST) {
    return Failure("make", root);
  }
  struct stat status{};
  if (lstat(root.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    return InputError(root.string() + " is not a folder of this user's own; choose another --cache");
  }
  const File lock = OpenFolder(root);
  // The tag of a cache in use can be read without waiting for someone's eviction.
  if (!Look(root / kTagName)) {
    UNIDLE_TRY(Lock(lock, root, Locking::kAlone));
  }
  UNIDLE_TRY(CheckTag(root));
  // The copies are readable by all who can reach them, whatever the source allows.
  if ((status.st_mode & 0077U) != 0 && fchmod(lock.descriptor(), 0700) != 0) {
    return Failure("protect", root);
  }
  return Cache(root, limits);
}

Result<Set> Cache::Take(const std::string& name, const std::string& identity,
                        const std::function<void()>& before_waiting) const {
  const Path path = root_ / SetName(name, identity);
  // It can be evicted while we wait for it.
  while (true) {
    if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
      return Failure("make", path);
    }
    File lock = OpenFolder(path);
    if (!lock.is_open() && errno != ENOENT) {
      return Failure("open", path);
    }
    if (lock.is_open() && !UNIDLE_TRY(Lock(lock, path, Locking::kAloneIfFree))) {
      before_waiting();
      UNIDLE_TRY(Lock(lock, path, Locking::kAlone));
    }
    struct stat locked{};
    struct stat named{};
    if (fstat(lock.descriptor(), &locked) == 0 && lstat(path.c_str(), &named) == 0 && locked.st_ino == named.st_ino) {
      return Set(path, std::move(lock));
    }
  }
}

Result<Room> Cache::Free() const {
  struct statvfs disk{};
  if (statvfs(root_.c_str(), &disk) != 0) {
    return Failure("measure", root_);
  }
  constexpr std::uint64_t kPlenty = std::uint64_t{1} << 60U;
  const auto bytes = [&](fsblkcnt_t blocks) {
    return static_cast<std::int64_t>(std::min(blocks * disk.f_frsize, kPlenty));
  };
  const std::int64_t kept =
      limits_.keep_free_bytes.value_or(std::min(bytes(disk.f_blocks) / 20, std::int64_t{1} << 30U));
  // Some file systems give no size, and some make inodes as they need them.
  return Room{disk.f_blocks == 0 ? static_cast<std::int64_t>(kPlenty) : bytes(disk.f_bavail) - kept,
              static_cast<std::int64_t>(disk.f_files == 0 ? kPlenty : std::min(disk.f_favail, kPlenty))};
}

bool Cache::IsDiskFull() const {
  const Result<Room> free = Free();
  return free && (free->bytes < 16 * kBlockBytes || free->inodes < 16);
}

Status Cache::MakeRoom(const Set& set, const Claim& claim, Evicted& evicted) const {
  const File lock = OpenFolder(root_);
  UNIDLE_TRY(Lock(lock, root_, Locking::kAlone));
  const std::vector<Neighbour> others = UNIDLE_TRY(Neighbours(root_, set.path()));
  Room lacking = claim.to_come - UNIDLE_TRY(Free());
  std::int64_t total = claim.whole.bytes;
  for (const Neighbour& other : others) {
    total += other.taken.bytes;
    if (other.to_come.bytes > 0 && !TakeIfIdle(other.path)) {
      total += other.to_come.bytes;
      lacking += other.to_come;
    }
  }
  const auto is_short = [&] { return (claim.to_come.bytes > 0 && lacking.bytes > 0) || lacking.inodes > 0; };
  const auto over_limit = [&] { return total - limits_.most_bytes.value_or(total); };
  const bool drops_spare = is_short() && claim.spare.inodes > 0;
  lacking = drops_spare ? lacking - claim.spare : lacking;
  std::vector<std::pair<const Neighbour*, File>> victims;
  for (auto other = others.begin(); other != others.end() && (is_short() || over_limit() > 0); ++other) {
    if (std::optional<File> idle = TakeIfIdle(other->path); idle && !IsHeld(other->path)) {
      lacking = lacking - other->taken;
      total -= other->taken.bytes;
      victims.emplace_back(&*other, std::move(*idle));
    }
  }
  if (is_short() || over_limit() > 0) {
    return Refusal(root_, claim, over_limit(), lacking);
  }
  if (drops_spare) {
    UNIDLE_TRY(claim.drop_spare());
  }
  for (const auto& [victim, victims_lock] : victims) {
    const Path away = victim->path.string() + std::string(kEvicted);
    if (rename(victim->path.c_str(), away.c_str()) != 0) {
      return Failure("evict", victim->path);
    }
    UNIDLE_TRY(RemoveTree(away));
    evicted.sets += victim->taken.inodes > 0 ? 1 : 0;
    evicted.bytes += victim->taken.bytes;
  }
  set.Declare(claim.whole, claim.to_come);
  return {};
}

}  // namespace unidle::node::stage
