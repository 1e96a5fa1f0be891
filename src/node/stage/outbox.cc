#include "node/stage/outbox.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;

// How long a file must be left alone: if it is closed, and if that cannot be known or its name may yet change.
constexpr auto kRest = 1s;
constexpr auto kLongRest = 60s;
// A file that is unfinished for longer, such as a database, is taken not to be part of a checkpoint.
constexpr auto kLongestSave = 10min;
constexpr std::size_t kMostOpen = 256;

// The kernel refuses a read lease while any process can write the file, also through a mapping or from a container.
// Whoever opens it in between sends us SIGIO, which must be blocked.
std::optional<bool> IsOpenForWriting(const File& file) {
  if (fcntl(file.descriptor(), F_SETLEASE, F_RDLCK) == 0) {
    fcntl(file.descriptor(), F_SETLEASE, F_UNLCK);
    return false;
  }
  return errno == EAGAIN ? std::optional(true) : std::nullopt;
}

struct Unfinished {
  const Entry* entry;
  bool may_be_saving;  // Then any marker that is younger may depend on it.
  bool is_abandoned;   // Then those in its own folder do.
};

bool DependsOn(const Outgoing& marker, const Unfinished& file) {
  const Entry& entry = marker.parcel.entry;
  const std::string folder = ParentOf(file.entry->path);
  const bool is_named = marker.role == Role::kMarker || marker.role == Role::kPointer;
  return (file.may_be_saving && file.entry->born_ns <= entry.changed_ns) ||
         (marker.role == Role::kMarker && (file.may_be_saving || file.is_abandoned) && folder == ParentOf(entry.path) &&
          !folder.empty()) ||
         ((is_named || file.may_be_saving) && Mentions(marker.parcel.content.value_or(entry.target), file.entry->path));
}

std::vector<std::string> LastingFolders(const Listing& listing) {
  std::vector<std::string> folders;
  for (const Entry& entry : listing) {
    if (entry.kind == Kind::kFolder && RoleOf(entry) != Role::kTemporary) {
      folders.push_back(entry.path);
    }
  }
  return folders;
}

// The order in which the job finished them. Its clock is too coarse to order all, and a pointer may have been written
// first.
auto Order(const Outgoing& outgoing) {
  const Entry& entry = outgoing.parcel.entry;
  return std::tuple(outgoing.may_be_marker(), outgoing.role == Role::kPointer, entry.changed_ns,
                    outgoing.role == Role::kMarker, -std::ranges::count(entry.path, '/'));
}

// Moves the markers that must wait out of `ready`. Those that wait only for a file that will never be finished share
// its fate.
void HoldBackMarkers(const std::vector<Unfinished>& unfinished, Survey& survey) {
  std::vector<Outgoing> ready;
  for (Outgoing& outgoing : survey.ready) {
    bool waits = false;
    bool is_void = false;
    for (std::size_t i = 0; outgoing.may_be_marker() && !waits && i < unfinished.size(); ++i) {
      (unfinished[i].is_abandoned ? is_void : waits) |= DependsOn(outgoing, unfinished[i]);
    }
    if (waits) {
      survey.waiting.push_back(outgoing.parcel.entry.path);
    } else {
      (is_void ? survey.cut_short : ready).push_back(std::move(outgoing));
    }
  }
  survey.ready = std::move(ready);
  std::ranges::stable_sort(survey.ready, {}, Order);
}

}  // namespace

Outbox::Outbox(Path folder, const Listing& safe, std::function<Clock::time_point()> clock)
    : folder_(std::move(folder)), clock_(std::move(clock)), rotation_(folder_) {
  std::vector<std::string> told_later;
  const auto now = clock_();
  for (const Entry& entry : List(told_later).value_or(Listing())) {
    files_[entry.path] = {.seen = entry, .seen_since = now, .unsafe_since = now};
  }
  for (const Entry& entry : safe) {
    files_[entry.path] = {.seen = entry, .safe = entry};
  }
  for (const char* stream : {"/proc/self/fd/1", "/proc/self/fd/2"}) {
    own_output_.push_back(Path(stage::Look(stream).value_or(Entry()).target).lexically_relative(folder_));
  }
}

Result<Listing> Outbox::List(std::vector<std::string>& problems) const {
  const auto visit = [&](const Entry& entry) -> Result<bool> {
    if (!IsCargo(entry)) {
      return false;
    }
    if (entry.kind == Kind::kFolder && access((folder_ / entry.path).c_str(), R_OK | X_OK) != 0 && errno != ENOENT) {
      problems.push_back(Failure("read", folder_ / entry.path).error().message);
      return false;
    }
    return true;
  };
  const bool is_removed = !stage::Look(folder_) && errno == ENOENT;
  return is_removed ? Listing() : Walk(folder_, Crew(), visit);
}

Role Outbox::RoleHere(const Entry& entry) const {
  return std::ranges::count(own_output_, entry.path) > 0 ? Role::kLog : RoleOf(entry);
}

void Outbox::Track(const Listing& listing, Clock::time_point now) {
  if (std::ranges::any_of(listing, [&](const Entry& entry) {
        return entry.kind == Kind::kFile && !files_.contains(entry.path) && RoleHere(entry) == Role::kData;
      })) {
    rotation_.NoteNewData(now);
  }
  std::erase_if(files_, [&](const auto& item) {
    const Entry* found = Find(listing, item.first);
    const bool is_gone = found == nullptr || found->kind == Kind::kFolder;
    if (is_gone && item.second.safe) {
      rotation_.NoteDeleted({*item.second.safe, item.second.save}, now);
    }
    return is_gone;
  });
  for (const Entry& entry : listing) {
    if (entry.kind == Kind::kFolder) {
      continue;
    }
    const auto [item, is_new] = files_.try_emplace(entry.path);
    Tracked& tracked = item->second;
    if (is_new) {
      tracked.safe = rotation_.Forget(entry.path);
    }
    if (is_new || tracked.seen != entry) {
      tracked.unsafe_since = is_new || tracked.safe == tracked.seen ? now : tracked.unsafe_since;
      tracked.seen = entry;
      tracked.seen_since = now;
      tracked.save = rotation_.NoteWritten(entry);
    }
  }
  looked_at_ = now;
}

Result<Outbox::State> Outbox::Examine(Tracked& tracked, Outgoing& outgoing, bool job_ended,
                                      Clock::time_point now) const {
  const Entry& entry = tracked.seen;
  const auto rested = job_ended ? Clock::duration::max() : now - tracked.seen_since;
  const bool has_rested = rested >= (outgoing.role == Role::kMaybeTemporary ? kLongRest : kRest);
  if (entry.kind == Kind::kLink) {
    return has_rested ? State::kReady : State::kUnfinished;
  }
  File file(open((folder_ / entry.path).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file.is_open()) {
    return errno == ENOENT || errno == EWOULDBLOCK ? Result<State>(State::kUnfinished)
                                                   : Failure("read", folder_ / entry.path);
  }
  const std::optional<bool> is_open = IsOpenForWriting(file);
  outgoing.was_open = tracked.open_looks >= 2 && now - tracked.looked_at < 2s;
  if (!job_ended) {
    tracked.open_looks = is_open == true ? tracked.open_looks + 1 : 0;
    tracked.looked_at = now;
  }
  outgoing.parcel.may_grow = outgoing.role == Role::kLog;
  if (!has_rested || (is_open == true && !(job_ended && outgoing.role == Role::kLog)) ||
      (!is_open && rested < kLongRest)) {
    return State::kUnfinished;
  }
  outgoing.wholeness = WholenessOf(file, entry);
  if (entry.size <= kSmallBytes) {
    outgoing.parcel.content.emplace(static_cast<std::size_t>(entry.size), '\0');
  }
  const bool is_read = !outgoing.parcel.content || file.ReadAt(0, *outgoing.parcel.content);
  const std::optional<Entry> after = stage::Look(file);
  if (!is_read || !after ||
      (!outgoing.parcel.may_grow && (after->changed_ns != entry.changed_ns || after->size != entry.size))) {
    return State::kUnfinished;
  }
  outgoing.parcel.file = outgoing.parcel.content ? File() : std::move(file);
  return outgoing.wholeness == Wholeness::kCutShort ? State::kCutShort : State::kReady;
}

// A marker is ready only if an earlier look saw it too, so this look has seen all that was written before it.
Result<Survey> Outbox::Look(bool job_ended) {
  Survey survey;
  const Listing listing = UNIDLE_TRY(List(survey.problems));
  const auto now = clock_();
  Track(listing, now);
  std::vector<Unfinished> unfinished;
  std::size_t open_files = 0;
  for (auto& [path, tracked] : files_) {
    const Entry& entry = tracked.seen;
    if (tracked.safe == entry) {
      continue;
    }
    Outgoing outgoing{.parcel = {.entry = entry}, .role = RoleHere(entry)};
    outgoing.resembles_sent =
        tracked.safe && tracked.safe->size == entry.size && tracked.safe->modified_ns == entry.modified_ns;
    const bool may_be_saving = outgoing.role != Role::kLog && now - tracked.unsafe_since < kLongestSave;
    if (outgoing.role == Role::kTemporary) {
      survey.temporary.push_back(path);
      if (!job_ended) {
        unfinished.push_back({&entry, may_be_saving, false});
      }
      continue;
    }
    const Result<State> state = Examine(tracked, outgoing, job_ended, now);
    if (outgoing.parcel.file.is_open() && ++open_files > kMostOpen) {
      outgoing.parcel.file = File();
    }
    if (state == State::kReady) {
      survey.ready.push_back(std::move(outgoing));
    } else if (state == State::kCutShort && job_ended) {
      unfinished.push_back({&entry, false, true});
      survey.cut_short.push_back(std::move(outgoing));
    } else {
      unfinished.push_back({&entry, may_be_saving, false});
      (state ? survey.waiting : survey.problems).push_back(state ? path : state.error().message);
    }
  }
  std::set<Save> saves;
  for (const Unfinished& file : unfinished) {
    if (file.may_be_saving) {
      saves.insert(files_.at(file.entry->path).save);
    }
  }
  rotation_.EndSavesBut(saves);
  HoldBackMarkers(unfinished, survey);
  survey.folders = job_ended ? LastingFolders(listing) : std::vector<std::string>();
  return survey;
}

void Outbox::NoteSafe(const Entry& entry) { files_[entry.path].safe = entry; }

Listing Outbox::Safe() const {
  Listing safe;
  for (const auto& [path, tracked] : files_) {
    if (tracked.safe) {
      safe.push_back(*tracked.safe);
    }
  }
  return safe;
}

// Until a save is all safe, a pointer in REMOTE may still name the one before.
std::vector<Entry> Outbox::Superseded(bool all_ended) const {
  if (rotation_.deleted_files() == 0) {
    return {};
  }
  std::vector<SafeFile> kept;
  for (const auto& [path, tracked] : files_) {
    if (tracked.safe == tracked.seen) {
      kept.push_back({tracked.seen, tracked.save});
      continue;
    }
    const Role role = RoleHere(tracked.seen);
    const bool lingers = role == Role::kData && looked_at_ - tracked.unsafe_since >= kLongestSave;
    if (role != Role::kLog && role != Role::kTemporary && !lingers) {
      return {};
    }
  }
  return rotation_.Superseded(kept, all_ended ? std::nullopt : std::optional(looked_at_));
}

}  // namespace unidle::node::stage
