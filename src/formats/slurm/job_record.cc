#include "formats/slurm/job_record.h"

#include <algorithm>

#include "base/text.h"
#include "formats/slurm/admin_comment.h"
#include "formats/slurm/resources.h"
#include "model/host_list.h"

namespace unidle::slurm {
namespace {

bool Has(std::string_view field) { return field.data() != nullptr; }

Parsed<Maybe<Time>> ReadTime(std::string_view text, const char* field, TimeReader& times) {
  constexpr std::size_t kEpochDigits = 10;
  if (const auto seconds = text.size() == kEpochDigits && text[0] == '1' ? ParseInteger(text) : std::nullopt) {
    return Maybe<Time>(times.FromNumber(static_cast<double>(*seconds)));
  }
  // JSON has 0 or Slurm's "no value" and "infinite" numbers where text has words.
  if (IsBlank(text) || text == "0" || text.starts_with("429496729")) {
    return Maybe<Time>();
  }
  const auto time = times.Parse(text);
  if (!time) {
    return Unreadable(std::string(field) + " is not a time", text);
  }
  return Maybe<Time>(time);
}

Parsed<Maybe<Duration>> ReadLength(std::string_view text, const char* field, double seconds_per_unit) {
  if (IsBlank(text) || (IsLetter(text[0]) && seconds_per_unit > 1) || text.starts_with("429496729")) {
    return Maybe<Duration>();
  }
  const auto number = ParseNumber(text);
  const auto length = number ? DurationOf(*number * seconds_per_unit) : ParseDuration(text);
  if (!length) {
    return Unreadable(std::string(field) + " is not a duration", text);
  }
  return Maybe<Duration>(length);
}

bool WaitsOnItsOwner(std::string_view reason) {
  return ContainsAny(reason, {"Dependency", "JobHeld", "BeginTime", "JobArrayTaskLimit", "held", "JobHoldMaxRequeue",
                              "BadConstraints", "InvalidAccount", "InvalidQOS", "PartitionTimeLimit",
                              "PartitionNodeLimit", "PartitionConfig", "PerJob"});
}

WaitReason ReadWaitReason(std::string_view reason) {
  if (reason.empty()) {
    return WaitReason::kUnknown;
  }
  if (ContainsAny(reason, {"QOS", "Assoc", "PerAccount", "PerUser"})) {
    return WaitReason::kQuota;
  }
  return reason.contains("Reserv") ? WaitReason::kReservation : WaitReason::kQueue;
}

// In the hour that repeats when clocks go back, the order of events and the elapsed time tell which one is meant.
void SettleRepeatedHour(Run& run, Maybe<Duration> elapsed, const TimeReader& times) {
  if (!run.start) {
    return;
  }
  if (run.end && *run.end < *run.start) {
    run.end = times.LaterReading(*run.end);
  }
  const bool too_long = run.end && elapsed && *run.end - *run.start > *elapsed + run.suspended;
  if ((run.submit && *run.start < *run.submit) ||
      (too_long && times.LaterReading(*run.start) + *elapsed + run.suspended == *run.end)) {
    run.start = times.LaterReading(*run.start);
  }
}

// Gives a start to a run whose record has a length and no start.
void InferStart(Run& run, Duration length) {
  run.undated = !run.end && !run.submit;
  run.start_assumed = !run.end && run.submit;
  run.start = run.end ? *run.end - length : run.submit.value_or(Time());
}

Parsed<void> ReadTimes(const JobRecord& job, bool allocated, Run& run, TimeReader& times) {
  run.submit = UNIDLE_TRY(ReadTime(job.submit, "Submit", times));
  run.eligible = Has(job.eligible) ? UNIDLE_TRY(ReadTime(job.eligible, "Eligible", times)) : run.submit;
  run.start = UNIDLE_TRY(ReadTime(job.start, "Start", times));
  run.end = UNIDLE_TRY(ReadTime(job.end, "End", times));
  run.limit = UNIDLE_TRY(ReadLength(job.limit, "Timelimit", 60));
  run.suspended = UNIDLE_TRY(ReadLength(job.suspended, "Suspended", 1)).value_or(Duration());
  const Maybe<Duration> elapsed = UNIDLE_TRY(ReadLength(job.elapsed, "Elapsed", 1));
  const bool ran = elapsed.value_or(Duration()) + run.suspended > Duration();

  if (run.outcome == Outcome::kPending || (!allocated && !ran)) {
    // The queue shows when a waiting job is expected to start and end.
    run.start = {};
    if (run.outcome == Outcome::kPending) {
      run.end = {};
    }
    if (run.outcome == Outcome::kPending && !Has(job.eligible) && !run.submit) {
      run.eligible = Time();
      run.undated = true;
    }
    // A job that ended with no end on record cannot be left waiting for ever.
    const bool over = !run.end && run.outcome != Outcome::kPending && run.outcome != Outcome::kUnknown;
    if (over || (!run.end && WaitsOnItsOwner(job.reason))) {
      run.eligible = {};
    }
    return {};
  }
  if (run.outcome == Outcome::kRunning && job.origin == Origin::kQueue) {
    run.end = {};
  }
  if (!run.start && !elapsed && job.origin == Origin::kAccounting) {
    return Unreadable("the job ran, and has neither Start nor Elapsed");
  }
  SettleRepeatedHour(run, elapsed, times);
  if (!run.start) {
    InferStart(run, elapsed.value_or(Duration()) + run.suspended);
  }
  if (run.outcome == Outcome::kUnknown && Has(job.end) && !run.end) {
    run.outcome = Outcome::kRunning;
  }
  if (elapsed) {
    run.end = *run.start + *elapsed + run.suspended;
  }
  if (!run.end && run.outcome != Outcome::kRunning) {
    return Unreadable("the job is over, and has neither End nor Elapsed");
  }
  if (run.end && *run.end < *run.start) {
    return Unreadable("End is before Start", job.end);
  }
  if (!Has(job.eligible) && WaitsOnItsOwner(job.reason)) {
    run.eligible = run.start;
  }
  if (!run.eligible && run.submit) {
    run.eligible = run.start;
  }
  return {};
}

Parsed<Tres> ReadResources(const JobRecord& job, std::string_view tres_text, double nodes) {
  Tres tres = UNIDLE_TRY(ParseTres(tres_text));
  if (tres.has_gpus() || (IsBlank(job.gres_per_job) && IsBlank(job.gres_per_node))) {
    return tres;
  }
  const bool per_job = !IsBlank(job.gres_per_job);
  const std::vector<Gres> gres = UNIDLE_TRY(ParseGres(per_job ? job.gres_per_job : job.gres_per_node));
  Tres with_gpus = ToTres(gres, per_job ? 1 : tres.nodes.value_or(nodes));
  with_gpus.cpus = tres.cpus;
  with_gpus.memory_mib = tres.memory_mib;
  with_gpus.nodes = tres.nodes;
  return with_gpus;
}

Name OnlyType(const Tres& tres, Records& records) {
  return tres.typed_gpus.size() == 1 ? records.Intern(tres.typed_gpus[0].type) : Name::kNone;
}

void SetGpus(const Tres& tres, Run& run, Records& records) {
  records.slurm_tracks_gpus |= tres.has_gpus();
  run.gpu_model = OnlyType(tres, records);
  if (tres.cut && !tres.untyped_gpus) {
    run.counted_in = GpuCount::kUnknown;
    records.notes.Warn("truncated_values",
                       "sacct cut TRES lists short, so those jobs' GPUs are unknown; export with -P", run.id);
  } else if (tres.gpus() > 0) {
    run.gpus = PhysicalGpus(tres);
    run.counted_in = tres.typed_gpus.empty() ? GpuCount::kDevices : GpuCount::kCards;
  } else if (tres.shards > 0 || tres.mps > 0) {
    run.gpus = ToUnits(tres.shards > 0 ? tres.shards : tres.mps);
    run.counted_in = tres.shards > 0 ? GpuCount::kShards : GpuCount::kMpsShares;
  }
}

Parsed<void> ReadAllocation(const JobRecord& job, Run& run, Records& records) {
  std::size_t hosts = 0;
  if (run.start && !IsBlank(job.nodes) && !job.nodes.ends_with('+')) {
    const auto count = CountHosts(job.nodes);
    if (!count) {
      return Unreadable(count.error().message, job.nodes);
    }
    hosts = *count;
    run.nodes = records.Intern(job.nodes);
  }
  const double nodes = hosts > 0 ? static_cast<double>(hosts) : ParseNumber(Cut(job.node_count, '-').first).value_or(1);
  const std::string_view text = IsBlank(job.allocated_tres) ? job.requested_tres : job.allocated_tres;
  const Tres tres = UNIDLE_TRY(ReadResources(job, text, nodes));
  SetGpus(tres, run, records);
  if (IsBlank(text) && !tres.has_gpus() && !(Has(job.gres_per_job) && job.origin == Origin::kAccounting)) {
    run.counted_in = GpuCount::kUnknown;
  }
  run.cpus = static_cast<float>(tres.cpus ? *tres.cpus : std::clamp(ParseNumber(job.cpus).value_or(0), 0.0, 1e8));
  run.memory_mib = static_cast<float>(tres.memory_mib.value_or(0));
  run.node_count = static_cast<std::uint32_t>(std::clamp(hosts > 0 ? nodes : tres.nodes.value_or(nodes), 1.0, 1e6));
  if (job.requested_tres.contains(':') || !IsBlank(job.gres_per_node) || !IsBlank(job.gres_per_job)) {
    run.wanted_model = OnlyType(UNIDLE_TRY(ReadResources(job, job.requested_tres, nodes)), records);
  } else if (!Has(job.requested_tres)) {
    // Without the request, a job is not assumed to have been content with another model than the one it got.
    run.wanted_model = run.gpu_model;
  }
  return {};
}

void ReadGresDetail(const JobRecord& job, Run& run, Records& records) {
  for (const auto& [hosts, text] : job.gres_detail) {
    for (const std::string& host : ExpandHostList(hosts).value_or(std::vector<std::string>())) {
      for (const Gres& gres : ParseGres(text).value_or(std::vector<Gres>())) {
        // A MIG instance's index is Slurm's own, and is not the card's.
        if (FindMigProfile(gres.type)) {
          continue;
        }
        for (const int index : gres.indexes) {
          run.Detail().slots.push_back({.node = records.Intern(host), .index = index});
        }
      }
    }
  }
}

void ReadPeakKernel(std::string_view usage_tres, Run& run) {
  constexpr std::string_view kKey = "gres/gpuutil=";
  const std::size_t at = usage_tres.find(kKey);
  const auto percent =
      at == std::string_view::npos ? std::nullopt : ParseNumber(Cut(usage_tres.substr(at + kKey.size()), ',').first);
  if (percent) {
    run.Detail().peak_kernel = std::max(run.Detail().peak_kernel.value_or(0), *percent / 100);
  }
}

}  // namespace

std::optional<ArrayRange> ArrayRange::Parse(std::string_view id) {
  if (!id.ends_with(']') || !id.contains("_[")) {
    return std::nullopt;
  }
  const auto [tasks, throttle] = Cut(Cut(Cut(id, '[').second, ']').first, '%');
  ArrayRange range{.job = Cut(id, '_').first, .throttle = ParseInteger(throttle).value_or(0)};
  for (const std::string_view part : Split(tasks, ',')) {
    const auto [span, step] = Cut(part, ':');
    const auto first = ParseInteger(Cut(span, '-').first);
    const auto last = span.contains('-') ? ParseInteger(Cut(span, '-').second) : first;
    if (first && last && *first <= *last && *last < 1'000'000'000) {
      range.runs_of_tasks.push_back({*first, *last, std::max<std::int64_t>(ParseInteger(step).value_or(1), 1)});
    }
  }
  return range;
}

std::int64_t ArrayRange::Count() const {
  std::int64_t count = 0;
  for (const auto& [first, last, step] : runs_of_tasks) {
    count += (last - first) / step + 1;
  }
  return count;
}

bool ArrayRange::Contains(std::int64_t task) const {
  return std::ranges::any_of(runs_of_tasks, [&](const auto& run) {
    return task >= run[0] && task <= run[1] && (task - run[0]) % run[2] == 0;
  });
}

Parsed<void> AddJob(const JobRecord& job, Records& records) {
  if (job.id.empty() || !IsDigit(job.id[0])) {
    return Unreadable("JobID is not a job's number", job.id);
  }
  if (IsStep(job.id)) {
    if (!records.runs.empty() && records.runs.back().id == Cut(job.id, '.').first) {
      ReadPeakKernel(job.usage_tres, records.runs.back());
    }
    return {};
  }
  if (job.id.ends_with('+')) {
    return Unreadable("JobID is cut short; export with sacct -P", job.id);
  }
  Run run{.id = std::string(job.id), .outcome = OutcomeOf(job.state), .origin = job.origin};
  // A requeued job that has not run again yet is listed as pending; only accounting keeps the run that was lost.
  if (job.origin == Origin::kQueue && job.state.contains("PENDING")) {
    run.outcome = Outcome::kPending;
  }
  const bool allocated = Has(job.nodes) ? !IsBlank(job.nodes) : !IsBlank(job.allocated_tres) || !IsBlank(job.start);
  UNIDLE_TRY(
      ReadTimes(job, allocated || (!IsBlank(job.allocated_tres) && !IsBlank(job.start)), run, records.options.times));
  UNIDLE_TRY(ReadAllocation(job, run, records));
  if (!job.raw_id.empty()) {
    run.raw_id = static_cast<std::uint32_t>(ParseInteger(job.raw_id).value_or(0));
  }
  run.cluster = records.Intern(job.cluster);
  run.name = records.Intern(job.name);
  run.user = records.Intern(job.user);
  run.account = records.Intern(job.account == "(null)" ? "" : job.account);
  run.partition = records.Intern(job.partition);
  run.qos = records.Intern(job.qos == "(null)" ? "" : job.qos);
  run.reservation = records.Intern(IsBlank(job.reservation) ? "" : job.reservation);
  run.wait_reason = ReadWaitReason(job.reason);
  run.node_failed = job.state.starts_with("NODE_FAIL") || job.state.starts_with("BOOT_FAIL");
  if (!IsBlank(job.failed_node)) {
    run.Detail().failed_node = records.Intern(job.failed_node);
  }
  ReadGresDetail(job, run, records);
  ReadPeakKernel(job.usage_tres, run);
  if (!job.admin_comment.empty() && run.gpus > 0) {
    ReadAdminComment(job.admin_comment, run, records);
  }
  records.runs.push_back(std::move(run));
  return {};
}

}  // namespace unidle::slurm
