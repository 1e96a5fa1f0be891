#include "formats/table/row_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/csv.h"
#include "base/escape.h"
#include "base/input_limits.h"
#include "base/text.h"
#include "formats/slurm/resources.h"
#include "model/host_list.h"

namespace unidle {
namespace {

Kind NamedKind(std::string_view text) {
  const auto* named = std::ranges::find(kKindNames, Lower(text));
  return named != kKindNames.end() ? static_cast<Kind>(named - kKindNames.begin()) : KindOf(text);
}

}  // namespace

RowReader::RowReader(const Columns& columns, char delimiter, const Input& input, Records& records)
    : columns_(columns),
      input_(input),
      records_(records),
      cells_(columns, delimiter, records.options),
      first_run_(records.runs.size()) {
  if (columns.ListsJobs()) {
    records.has_job_history = true;
    records.lacks_waits |= !columns[Field::kSubmit] || !(columns[Field::kStart] || columns[Field::kWait] ||
                                                         (columns[Field::kEnd] && columns[Field::kDuration]));
  }
}

Status RowReader::Add(const std::vector<std::string>& cells, std::int64_t line) {
  cells_.SetRow(cells);
  if (!cells_.SettlesDates()) {
    deferred_.emplace_back(cells, line);
    return {};
  }
  return AddSettled(line);
}

Status RowReader::AddSettled(std::int64_t line) {
  const Parsed<void> read = columns_.ListsJobs() ? ReadRun(line) : ReadNode();
  if (!cells_.ambiguity().empty()) {
    return InputError(input_.At(line, cells_.ambiguity()));
  }
  records_.Count(read, input_, line);
  return {};
}

Status RowReader::Finish() {
  for (const auto& [cells, line] : deferred_) {
    cells_.SetRow(cells);
    if (!cells_.SettlesDates()) {
      const Field field =
          NeedsDateOrder(cells_.Text(Field::kStart)) || !cells_.Has(Field::kSubmit) ? Field::kStart : Field::kSubmit;
      return InputError(input_.At(
          line,
          fmt::format("the date {} may have its day or its month first; say which with --columns {}=COLUMN:dmy or :mdy",
                      Quoted(cells_.Text(field)), NameOf(field))));
    }
    UNIDLE_TRY(AddSettled(line));
  }
  if (cells_.LooksLikeSerialDates()) {
    return InputError(input_.name() +
                      ": the times look like dates written as numbers; give each time column's unit, as in --columns "
                      "start=COLUMN:excel, :ymd or :s");
  }
  ScaleUtilization();
  return {};
}

void RowReader::ScaleUtilization() {
  const std::string& unit = columns_.Unit(Field::kUtilization);
  const bool inferred_ratio =
      unit.empty() && !cells_.saw_percent_sign() && fractional_utilization_ && highest_utilization_ < 1.5;
  if (inferred_ratio) {
    records_.notes.Warn("utilization_as_ratio",
                        "utilization lies between 0 and 1 and is read as a ratio; if it is percent, use --columns "
                        "utilization=COLUMN:percent");
  }
  const double full = inferred_ratio || IsOneOf(unit, {"ratio", "fraction"}) ? 1 : 100;
  for (Run& run : std::span(records_.runs).subspan(first_run_)) {
    for (Slot& slot : run.detail ? std::span(run.detail->slots) : std::span<Slot>()) {
      if (slot.mean_kernel > full) {
        records_.notes.Warn("impossible_readings",
                            "readings that no GPU can give (blanks, or over 100%) were left out");
        slot.mean_kernel.reset();
      }
      if (slot.mean_kernel) {
        *slot.mean_kernel /= full;
      }
    }
  }
}

Parsed<void> RowReader::ReadNode() {
  // No host's name has a space, and Slurm keeps "all" for itself.
  const std::string_view name = cells_.Text(Field::kNode);
  if (IsTotalsLabel(cells_.first()) || IsTotalsLabel(Cut(name, ' ').first) ||
      IsTotalsLabel(name.substr(name.rfind(' ') + 1)) || EqualsIgnoringCase(Cut(name, ' ').first, "all")) {
    return Unreadable("a row of totals is not a node");
  }
  const std::optional<double> count = UNIDLE_TRY(cells_.Amount(Field::kGpus));
  const std::vector<std::string> hosts = UNIDLE_TRY(records_.ListHosts(name));
  if (!count || *count > limits::kGpusPerRecord || hosts.empty()) {
    return Unreadable("the node has no name or no GPU count");
  }

  const Name model = records_.Intern(cells_.Text(Field::kGpuModel));
  const auto profile = FindMigProfile(cells_.Text(Field::kGpuModel));
  const GpuUnits gpus = ToUnits(profile ? CardsHolding(*count * profile->Footprint()) : *count);
  Node described;
  described.cpus = UNIDLE_TRY(cells_.Amount(Field::kCpus));
  described.memory_mib = UNIDLE_TRY(cells_.Amount(Field::kMemory));
  const Name partition = records_.Intern(cells_.Text(Field::kPartition));
  for (const std::string& host : hosts) {
    // A node has a row for each of its models, and perhaps for each of its partitions.
    const auto [entry, is_new] = node_rows_.try_emplace(host, records_.nodes.size());
    described.name = records_.Intern(host);
    Node& node = is_new ? records_.nodes.emplace_back(described) : records_.nodes[entry->second];
    const auto known = std::ranges::find(node.cards, model, &CardSet::model);
    if (known != node.cards.end() && known->gpus != gpus) {
      return Unreadable("the node is listed again with another GPU count", host);
    }
    if (known == node.cards.end()) {
      node.AddCards(model, gpus);
    }
    if (partition != Name::kNone) {
      node.partitions.push_back(partition);
    }
  }
  return {};
}

// A duration in an unknown unit yields to a start and an end that it is nowhere near.
Parsed<Maybe<Duration>> RowReader::ReadDuration(const Run& run) {
  constexpr int kFarApart = 20;
  const Maybe<Duration> duration = UNIDLE_TRY(cells_.Length(Field::kDuration));
  if (!duration || !run.start || !run.end || !columns_.Unit(Field::kDuration).empty()) {
    return duration;
  }
  const auto [shorter, longer] = std::minmax({*duration, run.held().length()});
  if (longer <= kFarApart * shorter + std::chrono::seconds{30}) {
    return duration;
  }
  records_.notes.Warn(
      "duration_ignored",
      "some durations are far from end minus start, which is used instead; name their unit with --columns");
  return Maybe<Duration>();
}

Parsed<void> RowReader::ReadTimes(Run& run) {
  run.submit = UNIDLE_TRY(cells_.Moment(Field::kSubmit));
  run.start = UNIDLE_TRY(cells_.Moment(Field::kStart));
  run.end = UNIDLE_TRY(cells_.Moment(Field::kEnd));
  run.limit = UNIDLE_TRY(cells_.Length(Field::kLimit));
  const Maybe<Duration> wait = UNIDLE_TRY(cells_.Length(Field::kWait));
  // Databases write "never" as 0, which is a time only in a trace that counts from its own start.
  constexpr Time kYear1980{std::chrono::days{3652}};
  const bool dated = std::max({run.submit, run.start, run.end}) > Maybe<Time>(kYear1980);
  for (Maybe<Time>* time : {&run.submit, &run.start, &run.end}) {
    if (dated && time->value_or(kYear1980) < Time{std::chrono::days{1}}) {
      *time = {};
    }
  }
  const Maybe<Duration> duration = UNIDLE_TRY(ReadDuration(run));
  run.eligible = run.submit;
  if (!run.start && run.submit && wait) {
    run.start = *run.submit + *wait;
  }
  const bool ran = duration.value_or(Duration()) > Duration() || run.outcome == Outcome::kCompleted ||
                   run.outcome == Outcome::kRunning;
  if (!run.start && (run.outcome == Outcome::kPending || (cells_.Has(Field::kStart) && !ran))) {
    if (!run.submit) {
      return Unreadable("the row has no start and no submit time");
    }
    if (!run.end && run.outcome == Outcome::kUnknown) {
      run.outcome = Outcome::kPending;
    }
    if (!run.end && run.outcome != Outcome::kPending) {
      run.eligible = {};
    }
    return {};
  }
  if (!run.start && run.end && duration) {
    run.start = *run.end - *duration;
  } else if (!run.start) {
    if (!run.submit && (!duration || cells_.Has(Field::kStart) || cells_.Has(Field::kSubmit))) {
      return Unreadable("the row has no start and no submit time");
    }
    run.start_assumed = static_cast<bool>(run.submit);
    run.undated = !run.submit;
    run.start = run.submit.value_or(Time());
  }
  if (duration) {
    run.end = *run.start + *duration;
  }
  if (run.end && *run.end < *run.start) {
    run.end = records_.options.times.LaterReading(*run.end);
  }
  if (run.end && *run.end < *run.start) {
    return Unreadable("end is before start", cells_.Text(Field::kEnd));
  }
  if (!run.end && run.outcome != Outcome::kRunning && (run.outcome != Outcome::kUnknown || !cells_.Has(Field::kEnd))) {
    return Unreadable("the row has no end and no duration");
  }
  if (!run.end) {
    run.outcome = Outcome::kRunning;
  }
  return {};
}

Parsed<void> RowReader::ReadGpus(Run& run) {
  const std::optional<double> count = UNIDLE_TRY(cells_.Amount(Field::kGpus));
  const std::string_view index_text = cells_.Text(Field::kGpuIndex);
  const auto indexes = index_text.empty()
                           ? std::vector<int>()
                           : slurm::ParseIndexes(index_text.ends_with(".0") ? Cut(index_text, '.').first : index_text);
  if (!indexes) {
    return Unreadable("gpu_index is not an index or a list of them", index_text);
  }
  const std::optional<double> utilization = UNIDLE_TRY(cells_.Amount(Field::kUtilization));
  if (!count && indexes->empty()) {
    return Unreadable("the row has no GPU count");
  }
  if (count > limits::kGpusPerRecord) {
    return Unreadable("gpus is not a number in range", cells_.Text(Field::kGpus));
  }
  const std::string_view model = cells_.Text(Field::kGpuModel);
  const auto profile = FindMigProfile(model);
  const double devices =
      indexes->empty() ? count.value_or(0) : std::min(count.value_or(1), 1.0) * static_cast<double>(indexes->size());
  run.gpus = ToUnits(devices * (profile ? ToGpus(profile->share()) : 1));
  run.gpu_model = run.wanted_model = records_.Intern(model);

  const std::string_view nodes = cells_.Text(Field::kNode);
  const auto hosts = CountHosts(nodes);
  if (!hosts) {
    return Unreadable(hosts.error().message, nodes);
  }
  run.nodes = run.start ? records_.Intern(nodes) : Name::kNone;
  run.node_count = static_cast<std::uint32_t>(*hosts);
  const std::vector<int> slots = indexes->empty() && utilization ? std::vector{-1} : *indexes;
  for (const int index : slots) {
    run.Detail().slots.push_back({.node = *hosts == 1 ? run.nodes : Name::kNone,
                                  .index = index,
                                  .gpus = run.gpus / std::ssize(slots),
                                  .mean_kernel = utilization});
  }
  highest_utilization_ = std::max(highest_utilization_, utilization.value_or(0));
  fractional_utilization_ |= utilization && *utilization != std::floor(*utilization);
  return {};
}

// Like rows are distinct within one file, and the same rows in another file repeat them.
void RowReader::NameByContent(Run& run, std::int64_t line) {
  std::string content;
  for (std::size_t field = 0; field < kFieldCount; ++field) {
    (content += cells_.Text(static_cast<Field>(field))) += '\n';
  }
  const std::size_t hash = std::hash<std::string>()(content);
  run.id = fmt::format("{:015x}", (hash + times_seen_[hash]++) % (std::size_t{1} << 60U));
  run.raw_id = static_cast<std::uint32_t>(line);
  run.unnamed = true;
}

Parsed<void> RowReader::ReadRun(std::int64_t line) {
  if (IsTotalsLabel(cells_.Text(Field::kId))) {
    return Unreadable("a row of totals is not a job");
  }
  // Tables made from sacct keep its steps, which repeat the job's GPUs.
  const auto [job, step] = Cut(cells_.Text(Field::kId), '.');
  const bool follows_job = records_.runs.size() > first_run_ && records_.runs.back().id == job;
  if (!job.empty() && IsDigit(job[0]) &&
      (IsOneOf(step, {"batch", "extern", "interactive"}) || (AllDigits(step) && follows_job))) {
    return {};
  }
  const std::string_view state = cells_.Text(Field::kState);
  Run run{.id = RepairUtf8(cells_.Text(Field::kId)), .outcome = OutcomeOf(state), .origin = Origin::kTable};
  UNIDLE_TRY(ReadTimes(run));
  UNIDLE_TRY(ReadGpus(run));
  run.cpus = static_cast<float>(UNIDLE_TRY(cells_.Amount(Field::kCpus)).value_or(0));
  run.memory_mib = static_cast<float>(UNIDLE_TRY(cells_.Amount(Field::kMemory)).value_or(0));
  run.name = records_.Intern(cells_.Text(Field::kName));
  run.user = records_.Intern(cells_.Text(Field::kUser));
  run.account = records_.Intern(cells_.Text(Field::kAccount));
  run.cluster = records_.Intern(cells_.Text(Field::kCluster));
  run.partition = cells_.Has(Field::kPartition) ? records_.Intern(cells_.Text(Field::kPartition)) : run.cluster;
  if (cells_.Has(Field::kKind)) {
    run.kind = NamedKind(cells_.Text(Field::kKind));
  }
  run.node_failed = run.outcome == Outcome::kInterrupted && Squash(state) == "nodefail";
  if (!state.empty() && run.outcome == Outcome::kUnknown) {
    records_.notes.Warn("unknown_states",
                        "some states are not recognised; map the right column with --columns state=COLUMN", state);
  }
  if (run.id.empty()) {
    NameByContent(run, line);
  }
  records_.runs.push_back(std::move(run));
  return {};
}

}  // namespace unidle
