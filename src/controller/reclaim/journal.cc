#include "controller/reclaim/journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "base/text.h"

namespace unidle::reclaim {
namespace {

// Times are milliseconds since 1970, and lists have one item on each line.
constexpr std::array kMigrations = {R"(
  CREATE TABLE steps (
    number INTEGER PRIMARY KEY, is_open INTEGER NOT NULL,
    time INTEGER NOT NULL, step TEXT NOT NULL, case_id TEXT NOT NULL, job TEXT NOT NULL, instance TEXT NOT NULL,
    user TEXT NOT NULL, account TEXT NOT NULL, kind TEXT NOT NULL, gpus REAL, time_limit INTEGER, parts TEXT NOT NULL,
    rule TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL, due INTEGER, idle_since INTEGER,
    seen_from INTEGER, last_sample INTEGER, method TEXT, seen_gpus TEXT, samples INTEGER, peak_gpu_percent REAL,
    peak_cpu_cores REAL, longest_gap INTEGER);
  CREATE INDEX open_steps ON steps (case_id) WHERE is_open;
  CREATE INDEX reclaimed_steps ON steps (number) WHERE step = 'reclaimed';
)"};
constexpr SqlFormat kFormat{"reclaim journal", 0x756e7263, kMigrations};
constexpr std::string_view kColumns =
    "time, step, case_id, job, instance, user, account, kind, gpus, time_limit, parts, rule, action, detail, due, "
    "idle_since, seen_from, last_sample, method, seen_gpus, samples, peak_gpu_percent, peak_cpu_cores, longest_gap";
constexpr std::size_t kColumnCount = 24;

SqlValue Stored(Maybe<Time> time) { return time ? SqlValue((*time).time_since_epoch().count()) : SqlValue(); }
SqlValue Stored(std::optional<double> number) { return number ? SqlValue(*number) : SqlValue(); }

// Reads the columns of a row in turn.
class Cursor {
 public:
  explicit Cursor(const SqlRow& row) : row_(row) {}

  std::string Text() { return std::string(row_.Text(at_++)); }
  std::int64_t Whole() { return row_.Integer(at_++); }
  std::optional<double> Real() {
    const int column = at_++;
    return row_.IsNull(column) ? std::nullopt : std::optional(row_.Real(column));
  }
  Maybe<Time> Moment() {
    const int column = at_++;
    return row_.IsNull(column) ? Maybe<Time>()
                               : std::clamp(Time(Duration(row_.Integer(column))), kDistantPast, kDistantFuture);
  }
  std::vector<std::string> List() {
    const std::vector<std::string_view> items = Split(row_.Text(at_++), '\n');
    return {items.begin(), items.end()};
  }
  template <typename Enum, std::size_t kCount>
  Enum Choice(const std::array<std::string_view, kCount>& names) {
    const auto* const found = std::ranges::find(names, row_.Text(at_++));
    is_sound_ = is_sound_ && found != names.end();
    return found == names.end() ? Enum() : static_cast<Enum>(found - names.begin());
  }
  [[nodiscard]] bool is_sound() const { return is_sound_; }

 private:
  const SqlRow& row_;
  int at_ = 0;
  bool is_sound_ = true;
};

Entry ReadEntry(Cursor& next) {
  Entry entry{.time = next.Moment().value_or({}),
              .step = next.Choice<Step>(kStepNames),
              .case_id = next.Text(),
              .job = {next.Text(), next.Text(), next.Text(), next.Text(), next.Choice<Kind>(kKindNames), next.Real(),
                      next.Moment()},
              .parts = next.List(),
              .rule = next.Text(),
              .action = next.Choice<Action>(kActionNames),
              .detail = next.Text(),
              .due = next.Moment(),
              .idle_since = next.Moment()};
  if (const Maybe<Time> from = next.Moment()) {
    entry.evidence = Evidence{*from,        next.Moment().value_or({}), next.Text(), next.List(),
                              next.Whole(), next.Real().value_or(0),    next.Real(), Duration(next.Whole())};
  }
  return entry;
}

}  // namespace

Result<Journal> Journal::OpenToAct(const std::string& path) {
  Database database = UNIDLE_TRY(Database::OpenToKeep(path, kFormat));
  // A file of its own, since closing any descriptor of the database would drop SQLite's locks.
  std::error_code error;
  const std::string lock_path = std::filesystem::canonical(path, error).string() + ".lock";
  File lock(error ? -1 : open(lock_path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600));
  if (!lock.is_open() || flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    return ExternalError(errno == EWOULDBLOCK ? path + " is in use by another unidle reclaim --apply"
                                              : fmt::format("cannot lock {}: {}", path, SystemError()));
  }
  return Journal(path, std::move(lock), std::move(database));
}

Result<Journal> Journal::OpenToRead(const std::string& path) {
  Database database = UNIDLE_TRY(Database::OpenKept(path, kFormat));
  return Journal(path, File(), std::move(database));
}

Status Journal::Add(const Entry& entry) {
  const Subject& job = entry.job;
  const std::string step = NameIn(kStepNames, entry.step);
  const std::string kind = NameIn(kKindNames, job.kind);
  const std::string action = NameIn(kActionNames, entry.action);
  const std::string parts = Join(entry.parts, "\n");
  const std::string gpus = entry.evidence ? Join(entry.evidence->gpus, "\n") : "";
  SqlValues values = {Stored(entry.time),
                      step,
                      entry.case_id,
                      job.id,
                      job.instance,
                      job.user,
                      job.account,
                      kind,
                      Stored(job.gpus),
                      Stored(job.limit),
                      parts,
                      entry.rule,
                      action,
                      entry.detail,
                      Stored(entry.due),
                      Stored(entry.idle_since)};
  if (const auto& seen = entry.evidence) {
    values.insert(values.end(), {Stored(seen->from), Stored(seen->last_sample), seen->method, gpus, seen->samples,
                                 seen->peak_gpu_percent, Stored(seen->peak_cpu_cores), seen->longest_gap.count()});
  }
  values.resize(kColumnCount);
  const std::string marks = Join(std::vector<std::string>(kColumnCount, "?"), ",");
  return database_.Write([&]() -> Status {
    UNIDLE_TRY(
        database_.Execute(fmt::format("INSERT INTO steps (is_open, {}) VALUES (1, {})", kColumns, marks), values));
    return Closes(entry.step)
               ? database_.Execute("UPDATE steps SET is_open = 0 WHERE is_open AND case_id = ?", {entry.case_id})
               : Status();
  });
}

Result<std::vector<Entry>> Journal::Select(const std::string& condition) const {
  std::vector<Entry> entries;
  bool is_sound = true;
  const auto add = [&](const SqlRow& row) {
    Cursor cursor(row);
    entries.push_back(ReadEntry(cursor));
    is_sound = is_sound && cursor.is_sound();
  };
  UNIDLE_TRY(database_.Query(fmt::format("SELECT {} FROM steps {} ORDER BY number", kColumns, condition), add));
  if (!is_sound) {
    return InputError(path_ + ": the journal has a step that this unidle does not know");
  }
  return entries;
}

Result<std::map<std::string, Case>> Journal::OpenCases() const {
  const std::vector<Entry> entries = UNIDLE_TRY(Select("INDEXED BY open_steps WHERE is_open"));
  std::map<std::string, Case> cases;
  for (const Entry& entry : entries) {
    if (entry.step == Step::kWarning || cases.contains(entry.job.instance)) {
      cases[entry.job.instance].Add(entry);
    }
  }
  return cases;
}

Result<Winnings> Journal::Won() const {
  const std::vector<Entry> entries = UNIDLE_TRY(Select("WHERE step = 'reclaimed'"));
  return WonBy(entries);
}

}  // namespace unidle::reclaim
