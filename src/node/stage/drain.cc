#include "node/stage/drain.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <set>
#include <thread>

#include "base/amounts.h"
#include "base/escape.h"

namespace unidle::node::stage {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenLooks = 400ms;

std::string Some(const std::vector<std::string>& paths) {
  return Quoted(paths[0]) + (paths.size() > 1 ? " and " + Counted(paths.size() - 1, "other file") : "");
}

bool Shrinks(const Outgoing& outgoing, const std::optional<Entry>& earlier) {
  const Entry& entry = outgoing.parcel.entry;
  return earlier && earlier->kind == Kind::kFile && entry.kind == Kind::kFile && outgoing.role != Role::kLog &&
         outgoing.wholeness != Wholeness::kWhole && IsClearlySmaller(entry.size, earlier->size) &&
         (earlier->size > kSmallBytes || entry.size == 0 || outgoing.was_open);
}

enum class Fate : std::uint8_t {
  kThere,
  kNew,
  kReplaces,
  kReplacesInDoubt,  // The earlier one is kept too.
  kLater,
  kCutShort,
};

// Through a link, the files of a folder would replace those of another checkpoint, or some outside REMOTE.
Status CheckWay(const Path& remote, const std::string& path) {
  for (std::string folder = ParentOf(path); !folder.empty(); folder = ParentOf(folder)) {
    if (const std::optional<Entry> there = Look(remote / folder); there && there->kind == Kind::kLink) {
      return ExternalError((remote / folder).string() + " is a link where the job has a folder; remove the link");
    }
  }
  return {};
}

Result<Fate> Carry(Outgoing& file, const Path& remote, bool job_ended, Shipment& shipment) {
  const Entry& entry = file.parcel.entry;
  UNIDLE_TRY(CheckWay(remote, entry.path));
  const std::optional<Entry> earlier = Look(remote / entry.path);
  if (IsCopy(earlier, entry) && !file.resembles_sent) {
    return Fate::kThere;
  }
  const bool shrinks = Shrinks(file, earlier);
  if (shrinks && job_ended && (file.was_open || entry.size == 0)) {
    return Fate::kCutShort;
  }
  if (!UNIDLE_TRY(shipment.Carry(file.parcel))) {
    return Fate::kLater;
  }
  if (shrinks) {
    return Fate::kReplacesInDoubt;
  }
  return earlier ? Fate::kReplaces : Fate::kNew;
}

// A checkpoint may be several files that are overwritten in place. A new model beside an old optimizer is worse than
// the old pair, so files wait for one in their folder that failed, and leave their earlier version if it never comes.
void KeepTogether(const Survey& survey, std::vector<Result<Fate>>& fates) {
  std::set<std::string> failed;
  std::set<std::string> abandoned;
  for (const Outgoing& file : survey.cut_short) {
    abandoned.insert(ParentOf(file.parcel.entry.path));
  }
  for (std::size_t i = 0; i < fates.size(); ++i) {
    if (survey.ready[i].role != Role::kLog && (!fates[i] || fates[i] == Fate::kCutShort)) {
      (fates[i] ? abandoned : failed).insert(ParentOf(survey.ready[i].parcel.entry.path));
    }
  }
  for (std::size_t i = 0; i < fates.size(); ++i) {
    const std::string folder = ParentOf(survey.ready[i].parcel.entry.path);
    if (fates[i] == Fate::kReplaces && survey.ready[i].role == Role::kData &&
        (failed.contains(folder) || abandoned.contains(folder))) {
      fates[i] = failed.contains(folder) ? Fate::kLater : Fate::kReplacesInDoubt;
    }
  }
}

void RemoveEmptyFolders(const Path& root, std::string folder) {
  while (!folder.empty() && rmdir((root / folder).c_str()) == 0) {
    folder = ParentOf(folder);
  }
}

}  // namespace

Result<Drain> Drain::Begin(Route route, const DrainOptions& options, File& presence, const Say& say) {
  UNIDLE_TRY(route.Open());
  for (Duration waited{}; !route.IsTurnFree(); waited += 50ms) {
    if (waited >= 1s) {
      say("waiting for another process, which has locked " + route.local().string());
      break;
    }
    std::this_thread::sleep_for(50ms);
  }
  const File turn = route.TakeTurn();
  UNIDLE_TRY(route.ClaimLocal());
  presence = route.Join();
  // If another job has the route, it has fetched, and may be writing.
  const bool only_compare = !options.fetch || route.HasOthers(presence);
  std::int64_t fetched = 0;
  const Listing safe = UNIDLE_TRY(FetchBack(route, only_compare, options.threads, fetched));
  route.Outbound().Sweep();
  if (fetched > 0) {
    say(fmt::format("fetched {} from {}", Counted(static_cast<std::size_t>(fetched), "earlier file"),
                    route.remote().string()));
  }
  return Drain(std::move(route), options, safe);
}

// All are copied before any gets its name, which shortens the time in which REMOTE is a mix of two checkpoints.
void Drain::Send(Survey& survey, bool job_ended, Outcome& outcome, const Say& say) {
  std::vector<Outgoing>& files = survey.ready;
  Shipment shipment = route_.Outbound();
  std::vector<Result<Fate>> fates(files.size());
  std::ignore = Crew{options_.threads}.Each(files.size(), [&](std::size_t i) {
    fates[i] = Carry(files[i], route_.remote(), job_ended, shipment);
    return Status();
  });
  KeepTogether(survey, fates);

  const auto place = [&](std::size_t i) -> Status {
    const bool is_first_marker = files[i].may_be_marker() && (i == 0 || !files[i - 1].may_be_marker());
    if (is_first_marker || files[i].role == Role::kMarker || files[i].role == Role::kPointer) {
      UNIDLE_TRY(shipment.Sync());
    }
    const std::string& path = files[i].parcel.entry.path;
    if (fates[i] == Fate::kReplacesInDoubt) {
      UNIDLE_TRY(shipment.KeepEarlier(path, kPrevious));
      say(fmt::format("{} may be part of an unfinished save, so the one before is kept in {}", Quoted(path),
                      (route_.remote() / kPrevious).string()));
    }
    return fates[i] == Fate::kThere ? Status() : shipment.Place(files[i].parcel);
  };
  std::vector<std::size_t> placed;
  std::vector<std::string> abandoned;
  bool has_gap = false;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const Parcel& parcel = files[i].parcel;
    const auto is_named = [&](const std::string& path) {
      return Mentions(parcel.content.value_or(parcel.entry.target), path);
    };
    if (fates[i] == Fate::kCutShort ||
        (files[i].role == Role::kPointer && fates[i] != Fate::kThere && std::ranges::any_of(abandoned, is_named))) {
      abandoned.push_back(parcel.entry.path);
      survey.cut_short.push_back({.parcel = {.entry = parcel.entry}});
      continue;
    }
    if (fates[i] == Fate::kLater || (fates[i] && has_gap && files[i].may_be_marker())) {
      outcome.waiting.push_back(parcel.entry.path);
    } else if (const Status done = fates[i] ? place(i) : std::unexpected(fates[i].error()); !done) {
      outcome.problems.push_back(done.error().message);
    } else {
      placed.push_back(i);
      continue;
    }
    has_gap |= files[i].role != Role::kLog;
  }
  if (const Status synced = shipment.Sync(); !synced) {
    outcome.problems.push_back(synced.error().message);
    return;
  }
  for (const std::size_t i : placed) {
    outbox_.NoteSafe(files[i].parcel.entry);
    outcome.sent += files[i].role == Role::kLog ? 0 : 1;
    sent_files_ += fates[i] == Fate::kThere ? 0 : 1;
    sent_bytes_ += fates[i] == Fate::kThere ? 0 : files[i].parcel.entry.size;
  }
}

Status Drain::SetAside(std::vector<Outgoing>& files) {
  Shipment shipment = route_.Outbound();
  for (Outgoing& file : files) {
    if (!UNIDLE_TRY(shipment.Carry(file.parcel))) {
      return ExternalError(Quoted(file.parcel.entry.path) + " is still changing");
    }
    UNIDLE_TRY(shipment.Place(file.parcel, kUnfinished));
    UNIDLE_TRY(shipment.Sync());
    outbox_.NoteSafe(file.parcel.entry);
    set_aside_.push_back(file.parcel.entry.path);
  }
  return {};
}

// Markers go first. A file that someone else has replaced is theirs.
void Drain::MirrorDeletions(bool all_ended) {
  std::vector<Entry> entries = outbox_.Superseded(all_ended);
  std::ranges::stable_partition(entries, [](const Entry& entry) { return RoleOf(entry) != Role::kData; });
  if (entries.empty() || !route_.CheckRemote()) {
    return;
  }
  for (const Entry& entry : entries) {
    const Path path = route_.remote() / entry.path;
    const std::optional<Entry> there = Look(path);
    const bool is_ours = there && there->kind == entry.kind &&
                         there->modified_ns / kSecondNs == entry.modified_ns / kSecondNs &&
                         (entry.kind == Kind::kLink || there->size == entry.size);
    if (!is_ours || unlink(path.c_str()) == 0) {
      outbox_.Forget(entry.path);
      RemoveEmptyFolders(route_.remote(), ParentOf(entry.path));
    }
  }
}

Drain::Outcome Drain::Pass(bool job_ended, bool is_last_job, const Say& say) {
  const auto began = Clock::now();
  Result<Survey> survey = outbox_.Look(job_ended);
  look_time_ = Clock::now() - began;
  if (!survey) {
    return {.problems = {survey.error().message}};
  }
  Outcome outcome{.waiting = survey->waiting, .problems = survey->problems};
  temporary_ = survey->temporary;
  if (const bool has_work = job_ended || !survey->ready.empty(); has_work) {
    if (const Status reached = route_.CheckRemote(); !reached) {
      outcome.problems.push_back(reached.error().message);
      return outcome;
    }
    Send(*survey, job_ended, outcome, say);
  }
  if (is_last_job) {
    if (const Status aside = SetAside(survey->cut_short); !aside) {
      outcome.problems.push_back(aside.error().message);
    }
  }
  if (options_.deletes && outcome.problems.empty() && set_aside_.empty()) {
    MirrorDeletions(is_last_job);
  }
  if (is_last_job && outcome.waiting.empty() && outcome.problems.empty()) {
    Shipment shipment = route_.Outbound();
    for (const std::string& folder : survey->folders) {
      std::error_code ignored;
      if (std::filesystem::is_empty(route_.local() / folder, ignored)) {
        std::ignore = shipment.MakeFolders(folder);
      }
    }
  }
  return outcome;
}

void Drain::Step(const Say& say) {
  if (Clock::now() < next_step_) {
    return;
  }
  const File turn = route_.TakeTurn();
  const Outcome outcome = Pass(false, false, say);
  const bool fails = !outcome.problems.empty();
  if (fails && !is_failing_) {
    say("the drain is failing, and keeps trying: " + outcome.problems[0]);
  } else if (is_failing_ && !fails && outcome.sent > 0) {
    say("the drain works again");
  }
  is_failing_ = fails || (is_failing_ && outcome.sent == 0);
  if (!fails) {
    backoff_.Reset();
  }
  next_step_ = Clock::now() + std::max<Clock::duration>(fails ? backoff_.Next() : kBetweenLooks, 20 * look_time_);
}

void Drain::Clean() const {
  for (const Entry& entry : outbox_.Safe()) {
    const Path path = route_.local() / entry.path;
    const std::optional<Entry> there = Look(route_.remote() / entry.path);
    const std::optional<Entry> here = Look(path);
    // A link or a mount below the top can make the two one file.
    std::error_code ignored;
    const bool is_only_copy =
        entry.kind == Kind::kFile && std::filesystem::equivalent(path, route_.remote() / entry.path, ignored);
    if (here && here->changed_ns == entry.changed_ns && there && !is_only_copy &&
        (entry.kind == Kind::kLink || there->size == entry.size) && unlink(path.c_str()) == 0) {
      RemoveEmptyFolders(route_.local(), ParentOf(entry.path));
    }
  }
}

Status Drain::Finish(const File& presence, const Say& say) {
  const auto began = Clock::now();
  Backoff backoff(100ms, 5s);
  Outcome outcome;
  bool has_said = false;
  for (auto moved = began;;) {
    File turn = route_.TakeTurn();
    // What is unfinished may be another job's, and the last job to end sees to it.
    route_.Leave(presence);
    const bool is_last_job = !route_.HasOthers(presence);
    outcome = Pass(true, is_last_job, say);
    if (outcome.problems.empty() && (outcome.waiting.empty() || !is_last_job)) {
      outcome.waiting.clear();
      if (options_.clean && is_last_job && set_aside_.empty()) {
        Clean();
      }
      temporary_.resize(is_last_job ? temporary_.size() : 0);
      break;
    }
    turn = File();
    moved = outcome.sent > 0 ? Clock::now() : moved;
    if (Clock::now() - moved >= options_.patience) {
      break;
    }
    if (!has_said && Clock::now() - began > 500ms) {
      has_said = true;
      say(fmt::format("waiting up to {} for the drain: {}", FormatDuration(options_.patience),
                      outcome.problems.empty() ? Some(outcome.waiting) + " not finished" : outcome.problems[0]));
    }
    std::this_thread::sleep_for(std::min<Clock::duration>(backoff.Next(), options_.patience));
  }
  if (!temporary_.empty()) {
    say(fmt::format("left {} in {}, for a temporary name", Some(temporary_), route_.local().string()));
  }
  if (!outcome.problems.empty() || !outcome.waiting.empty()) {
    return ExternalError(fmt::format(
        "not all files reached {}, and they are still in {}: {}", route_.remote().string(), route_.local().string(),
        outcome.problems.empty() ? "a process still writes " + Some(outcome.waiting) : outcome.problems[0]));
  }
  if (!set_aside_.empty()) {
    return ExternalError(fmt::format("the job did not finish {}; what there is of it is in {}, and replaces nothing",
                                     Some(set_aside_), (route_.remote() / kUnfinished).string()));
  }
  if (options_.reports && options_.deletes && outbox_.deleted_files() > 0) {
    say(fmt::format("kept {} in {} that the job deleted, for want of a later save as large",
                    Counted(outbox_.deleted_files(), "file"), route_.remote().string()));
  }
  if (options_.reports) {
    say(fmt::format("drained {} ({}) to {}, {} after the job's end", Counted(sent_files_, "file"),
                    FormatBytes(static_cast<double>(sent_bytes_)), route_.remote().string(),
                    FormatSeconds(std::chrono::duration<double>(Clock::now() - began).count())));
  }
  return {};
}

}  // namespace unidle::node::stage
