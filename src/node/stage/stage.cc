#include "node/stage/stage.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/time.h"
#include "node/stage/assembly.h"

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kAttempts = 3;

double SecondsSince(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

Result<std::unique_ptr<Source>> OpenSource(const StageOptions& options, const Path& root) {
  if (!LooksRemote(options.source) || Look(options.source)) {
    return OpenFolderSource(options.source, options.excluded, root);
  }
  if (const auto [scheme, rest] = Cut(options.source, ':'); rest.starts_with("//")) {
    return InputError(Quoted(options.source) +
                      ": name an rclone remote, as in store:bucket/path or :s3,env_auth:bucket/path");
  }
  return OpenRcloneSource(options.source, options.excluded);
}

// A write in the same tick of the file system's clock as the one before leaves the times as they were. After this
// pause, any write to what was listed will show.
void OutwaitTheClock(const std::vector<Piece>& pieces) {
  const std::int64_t recent =
      std::chrono::nanoseconds((std::chrono::system_clock::now() - 1min).time_since_epoch()).count();
  Duration pause{};
  for (const Piece& piece : pieces) {
    if (piece.entry->changed_ns > recent) {
      pause = std::max<Duration>(pause, piece.entry->changed_ns % kSecondNs == 0 ? 1s : 15ms);
    }
  }
  std::this_thread::sleep_for(pause);
}

// One call's work on its set.
class Stager {
 public:
  Stager(const StageOptions& options, const Source& source, const Cache& cache)
      : options_(options), source_(source), cache_(cache) {}

  Result<Staged> Run() {
    std::string identity = source_.traits().identity;
    for (const std::string& pattern : std::set(options_.excluded.begin(), options_.excluded.end())) {
      identity += '\0' + pattern;
    }
    // Jobs that start together each look at the source while the first one copies it.
    set_ = UNIDLE_TRY(cache_.Take(source_.traits().name, identity, [&] {
      std::ignore = List();
      progress_.Show("Waiting for another job that is staging the same set");
    }));
    copies_ = UNIDLE_TRY(OpenCopies(*set_, Saying("Checking the cache")));
    Sweep();
    if (listing_.empty() || Usable() == nullptr) {
      UNIDLE_TRY(List());
    }
    for (int attempt = 1; Usable() == nullptr; ++attempt) {
      const Result<std::string> changed = Build();
      if (!changed) {
        GiveBackAFullDisk();
        return std::unexpected(changed.error());
      }
      if (changed->empty()) {
        return Conclude(UNIDLE_TRY(Publish()));
      }
      if (attempt == kAttempts) {
        return ExternalError(
            fmt::format("the source changed during each of {} tries to copy it, lastly at {}; wait "
                        "until it is written, or exclude that",
                        kAttempts, Quoted(*changed)));
      }
      UNIDLE_TRY(List());
    }
    const Copy& copy = *Usable();
    if (!copy.held) {
      UNIDLE_TRY(Prune(copy.path / kData, copy.found,
                       [&](const Entry& entry) { return Find(listing_, entry.path) != nullptr; }));
    }
    // A limit that has been lowered applies to the others, and is no reason to refuse a copy that is there.
    if (options_.limits.most_bytes) {
      std::ignore = cache_.MakeRoom(*set_, {.whole = RoomWith(copy.path)}, evicted_);
    }
    return Conclude(Path(copy.path));  // The copies do not outlive the call.
  }

 private:
  Crew Saying(const char* text) {
    return {options_.threads, [this, text] { progress_.Show(text); }};
  }

  Status List() {
    std::atomic<std::int64_t> seen = 0;
    const Crew crew{options_.threads,
                    [&] { progress_.Show("Listing the source: " + FormatAmount(static_cast<double>(seen))); }};
    progress_.Show("Listing the source");
    notes_ = {};
    listing_.clear();
    Listing listing = UNIDLE_TRY(source_.List(crew, seen, notes_));
    if (std::ranges::count(listing, Kind::kFile, &Entry::kind) == 0) {
      return ExternalError(fmt::format("the source {} has no files; is it mounted? Any earlier copy is left as it was",
                                       Quoted(source_.traits().name)));
    }
    listing_ = std::move(listing);
    return {};
  }

  [[nodiscard]] bool IsCurrentHeld() const {
    return !copies_.empty() && copies_[0].path.filename() == kCurrent && copies_[0].held;
  }

  // The current copy's path is the one that stays the same, so another is used only while a job needs that as it is.
  [[nodiscard]] const Copy* Usable() const {
    const auto found = std::ranges::find_if(copies_, [&](const Copy& copy) {
      return (copy.path.filename() == kCurrent || IsCurrentHeld()) && copy.IsOf(listing_);
    });
    return found == copies_.end() ? nullptr : &*found;
  }

  // The set's size once only the held copies are left beside the one at `used`.
  [[nodiscard]] Room RoomWith(const Path& used) const {
    Room room;
    for (const Entry& entry : listing_) {
      room += RoomFor(entry);
    }
    for (const Copy& copy : copies_) {
      room += copy.held && copy.path != used ? copy.RoomBeside(listing_) : Room();
    }
    return room;
  }

  // What a killed call left behind, other than its work.
  void Sweep() const {
    for (const std::string& name : Names(set_->path()).value_or(std::vector<std::string>())) {
      if (name.starts_with("incoming-") || name.starts_with("discarded-")) {
        std::ignore = RemoveTree(set_->path() / name);
      }
    }
  }

  Status DiscardUnheld(const Path& but) {
    for (Copy& copy : copies_) {
      if (!copy.held && copy.path != but && copy.lock.is_open()) {
        UNIDLE_TRY(Discard(copy.path));
        copy = {copy.path};
      }
    }
    return {};
  }

  // The work would help the next try, but a full disk harms every job on the node.
  void GiveBackAFullDisk() const {
    if (cache_.IsDiskFull() && RemoveTree(set_->path() / kPartial)) {
      Room left;
      for (const Copy& copy : copies_) {
        left += copy.RoomBeside(&copy == copies_.data() ? Listing() : copies_[0].manifest);
      }
      set_->Declare(left, {});
    }
  }

  Result<std::string> Build() {
    Claim claim{.whole = RoomWith({}), .drop_spare = [&] { return DiscardUnheld({}); }};
    // Folders are made before the rest is reckoned, and they need room too.
    for (const Entry& entry : listing_) {
      claim.to_come += entry.kind == Kind::kFile ? Room() : RoomFor(entry);
    }
    if (cache_.IsDiskFull() || claim.to_come.inodes > 100) {
      std::ignore = cache_.MakeRoom(*set_, claim, evicted_);
    }
    const Assembly assembly = UNIDLE_TRY(Assembly::Begin(
        set_->path() / kPartial, listing_, copies_, source_.traits().has_pieces, Saying("Keeping what is unchanged")));
    claim.to_come = assembly.to_come();
    for (const Copy& copy : copies_) {
      claim.spare += copy.held || IsCurrentHeld() ? Room() : copy.RoomBeside(listing_);
    }
    progress_.Show("Making room");
    UNIDLE_TRY(cache_.MakeRoom(*set_, claim, evicted_));
    OutwaitTheClock(assembly.missing());

    const auto began = Clock::now();
    const Room before{copied_.bytes, copied_.files};
    const auto tick = [&] {
      const Room done = Room{copied_.bytes, copied_.files} - before;
      const auto bytes = static_cast<double>(done.bytes);
      set_->Declare(claim.whole, claim.to_come - done);
      progress_.Show(fmt::format("Copying: {} of {}, {} of about {}, {}/s",
                                 FormatAmount(static_cast<double>(done.inodes)),
                                 Counted(static_cast<std::size_t>(claim.to_come.inodes), "file"), FormatBytes(bytes),
                                 FormatBytes(static_cast<double>(claim.to_come.bytes)),
                                 FormatBytes(bytes / std::max(0.1, SecondsSince(began)))));
    };
    tick();
    return assembly.Complete(source_, {options_.threads, tick}, copied_);
  }

  // Links by which the current copy also answers to its fingerprint.
  void RemoveAliases(const std::string& but) const {
    for (const std::string& name : Names(set_->path()).value_or(std::vector<std::string>())) {
      if (const auto found = Look(set_->path() / name); found && found->kind == Kind::kLink && name != but) {
        unlink((set_->path() / name).c_str());
      }
    }
  }

  Result<Path> Publish() {
    const Path partial = set_->path() / kPartial;
    Path path = set_->path() / kCurrent;
    if (IsCurrentHeld()) {
      UNIDLE_TRY(DiscardUnheld({}));
      const std::string fingerprint = Fingerprint(listing_);
      path = set_->path() / fingerprint;
      for (int number = 2; Look(path); ++number) {
        path = set_->path() / fmt::format("{}-{}", fingerprint, number);
      }
    } else {
      RemoveAliases({});
      // In one step where the file system can, so that the path never leads nowhere.
      if (renameat2(AT_FDCWD, partial.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) {
        return path;
      }
      UNIDLE_TRY(Discard(path));
    }
    return rename(partial.c_str(), path.c_str()) == 0 ? Result<Path>(path) : Failure("make", path);
  }

  Result<Staged> Conclude(const Path& path) {
    progress_.Show("Removing what is out of date");
    const Room whole = RoomWith(path);
    for (const Status& tidied : {Discard(set_->path() / kPartial), DiscardUnheld(path)}) {
      if (!tidied) {
        notes_.Warn("stage_not_removed", "an old copy could not be removed", tidied.error().message);
      }
    }
    copies_.clear();
    Hold hold{OpenFolder(path), set_->path()};
    UNIDLE_TRY(Lock(hold.lock, path, Locking::kShared));
    set_->Declare(whole, {});
    if (path.filename() == kCurrent) {
      // A job that was given a second copy of these files, here or on another node, finds them at that path again.
      const std::string fingerprint = Fingerprint(listing_);
      RemoveAliases(fingerprint);
      std::ignore = symlink(kCurrent, (set_->path() / fingerprint).c_str());
    } else {
      notes_.Warn("stage_second_copy", "a job holds other files at the usual path, so this copy has its own");
    }
    StageSummary summary{.path = source_.traits().is_file ? path / kData / listing_[0].path : path / kData,
                         .copied_files = copied_.files,
                         .copied_bytes = copied_.bytes,
                         .evicted_sets = evicted_.sets,
                         .evicted_bytes = evicted_.bytes,
                         .notes = notes_};
    for (const Entry& entry : listing_) {
      summary.files += entry.kind == Kind::kFile ? 1 : 0;
      summary.bytes += entry.size;
    }
    return Staged{std::move(summary), std::move(hold)};
  }

  const StageOptions& options_;
  const Source& source_;
  const Cache& cache_;
  Progress progress_;
  std::optional<Set> set_;
  std::vector<Copy> copies_;
  Listing listing_;
  Notes notes_;
  Tally copied_;
  Evicted evicted_;
};

}  // namespace

Result<Staged> Stage(const StageOptions& options) {
  const auto began = Clock::now();
  const Path root = UNIDLE_TRY(Cache::RootIn(options.cache));
  const std::unique_ptr<Source> source = UNIDLE_TRY(OpenSource(options, root));
  const Cache cache = UNIDLE_TRY(Cache::Open(root, options.limits));
  Staged staged = UNIDLE_TRY(Stager(options, *source, cache).Run());
  staged.summary.elapsed_s = SecondsSince(began);
  return staged;
}

}  // namespace unidle::node::stage
