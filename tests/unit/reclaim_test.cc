#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "controller/reclaim/decide.h"
#include "controller/reclaim/notice.h"
#include "controller/reclaim/slurm_words.h"

namespace unidle::reclaim {
namespace {

using namespace std::chrono_literals;
using Labels = std::map<std::string, std::string, std::less<>>;

constexpr Time kNow{1'800'000'000s};
constexpr const char* kUtilization = "DCGM_FI_DEV_GPU_UTIL";
constexpr const char* kJobCpu = "unidle_agent_job_cpu_seconds_total";

// Job 7 has idled on GPU 0 of a node with two for the three hours that there are samples of, one a minute.
class Reclaim : public testing::Test {
 protected:
  Reclaim() {
    rules.rules = {{.idle_for = 1h}};
    job.id = job.instance = "7";
    job.gpus = 1;
    job.since = kNow - 10h;
    job.parts = {{.instance = "7", .label = "7", .kind = Kind::kBatch, .devices = 1, .seats = {{{"n1"}, {0}, 2}}}};
    all.reserve(16);
    Gpu(kUtilization, 0, 0, {{"hpc_job", "7"}});
    Gpu(kUtilization, 1, 0);
    Add(kJobCpu, 0, {{"hpc_job", "7"}});
  }

  RawSeries& Add(const char* metric, double value, Labels labels) {
    labels.insert({{"__name__", metric}, {"Hostname", "n1.example.org"}});
    all.push_back({labels});
    for (Time time = kNow - 3h; time <= kNow; time += 1min) {
      all.back().samples.push_back({time, value});
    }
    return all.back();
  }
  RawSeries& Gpu(const char* metric, int index, double value, Labels labels = {}) {
    labels.insert({{"gpu", std::to_string(index)}, {"UUID", "GPU-" + std::to_string(index)}});
    return Add(metric, value, labels);
  }
  static void Set(RawSeries& series, Duration ago, double value) {
    std::ranges::find(series.samples, kNow - ago, &RawSeries::Sample::time)->value = value;
  }
  static void Drop(RawSeries& series, Duration from_ago, Duration to_ago) {
    std::erase_if(series.samples,
                  [&](const auto& each) { return each.time >= kNow - from_ago && each.time <= kNow - to_ago; });
  }
  void Note(Step step, Duration ago, Maybe<Time> due = {}) {
    open = open.value_or(Case());
    open->Add({.time = kNow - ago, .step = step, .job = static_cast<const Subject&>(job), .parts = {"7"}, .due = due});
  }
  void Warn(Duration ago) {
    Note(Step::kWarning, ago);
    Note(Step::kWarned, ago, kNow - ago + 30min);
  }
  Verdict Judge() { return Decide(job, open ? &*open : nullptr, rules, SortReadings(all), tally, kNow); }
  std::string Says() { return NameIn(kMoveNames, Judge().move) + " " + Judge().reason; }
  void MakePod() {
    job.parts[0] = {.instance = "u1", .label = "p", .name_space = "a", .devices = 1, .seats = {{{"n1"}, {}, 2}}};
    all[0].labels.insert({{"namespace", "a"}, {"pod", "p"}, {"pod_uid", "u1"}});
    all[2].labels.insert({{"namespace", "a"}, {"pod", "p"}, {"pod_uid", "u1"}});
  }

  Rules rules;
  Job job;
  std::vector<RawSeries> all;
  std::optional<Case> open;
  Tally tally;
};

TEST_F(Reclaim, GraceRunsFromTheDeliveryOfTheWarning) {
  EXPECT_EQ(Says(), "warn idle");
  EXPECT_EQ(Judge().evidence->samples, 61);
  Note(Step::kWarning, 2h);
  EXPECT_EQ(Says(), "warn idle");
  Note(Step::kWarned, 29min, kNow + 1min);
  EXPECT_EQ(Says(), "wait grace");
  rules.rules[0].grace = 1s;
  EXPECT_EQ(Says(), "wait grace");
  Note(Step::kWarned, 30min, kNow);
  EXPECT_EQ(Says(), "stop idle");
}

TEST_F(Reclaim, OneBusySampleAnywhereInTheIdleTimeSparesIt) {
  for (Duration ago{}; ago <= 70min; ago += 1min) {
    Set(all[0], ago, 5);
    EXPECT_EQ(Says(), ago <= 1h ? "leave busy" : "warn idle");
    Set(all[0], ago, 4);
  }
}

TEST_F(Reclaim, AGapAnywhereInTheIdleTimeSparesIt) {
  for (const int index : {0, 2}) {
    const RawSeries whole = all[index];
    for (Duration ago{}; ago < 1h; ago += 1min) {
      Drop(all[index], ago + 2min, ago);
      EXPECT_EQ(Says(), "leave no_telemetry");
      all[index] = whole;
    }
    Drop(all[index], 3h, 1h);
    EXPECT_EQ(Says(), "leave no_telemetry");
    all[index] = whole;
  }
  Drop(all[0], 10min, 10min);
  EXPECT_EQ(Says(), "warn idle");
}

TEST_F(Reclaim, BlankReadingsAreMissingAndEngineActivityCounts) {
  for (const Duration ago : {5min, 6min, 7min}) {
    Set(all[0], ago, 2147483634);
  }
  EXPECT_EQ(Says(), "leave no_telemetry");
  RawSeries& engine = Gpu("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 0, 0.01);
  EXPECT_EQ(Says(), "warn idle");
  Set(engine, 6min, 0.3);
  EXPECT_EQ(Says(), "leave busy");
}

TEST_F(Reclaim, WorkSinceTheWarningWithdrawsItHoweverLongAgo) {
  Warn(150min);
  Set(all[0], 140min, 50);
  EXPECT_EQ(Says(), "withdraw busy");
}

TEST_F(Reclaim, AWarningDoesNotOutliveAResumeADayOrItsAction) {
  Warn(2h);
  job.since = kNow - 90min;
  EXPECT_EQ(Says(), "withdraw too_young");
  job.since = kNow - 100h;
  job.can_requeue = true;
  rules.rules[0].action = Action::kRequeue;
  EXPECT_EQ(Says(), "withdraw rules_changed");
  rules.rules[0].action = Action::kCancel;
  Warn(26h);
  EXPECT_EQ(Says(), "withdraw lapsed");
}

TEST_F(Reclaim, ASnoozeIsBoundedByTheRule) {
  Warn(2h);
  Note(Step::kSnoozed, 110min);
  job.snooze = 100h;
  EXPECT_EQ(Says(), "wait snoozed");
  EXPECT_EQ(*Judge().due, kNow + 6h + 30min);
  rules.rules[0].max_snooze = 90min;
  EXPECT_EQ(Says(), "stop idle");
}

TEST_F(Reclaim, ASnoozeThatComesAfterTheGraceRunsFromThen) {
  Warn(150min);
  job.snooze = 1h;
  EXPECT_EQ(Says(), "wait snoozed");
  EXPECT_EQ(*Judge().due, kNow + 1h);
  Note(Step::kSnoozed, 1h);
  Note(Step::kSnoozed, 1min);
  EXPECT_EQ(Says(), "stop idle");
  open.reset();
  job.since = kNow - 100h;
  Warn(30h);
  EXPECT_EQ(Says(), "withdraw lapsed");
}

TEST_F(Reclaim, TheAdviceToSnoozeKeepsTheCheckpointSignal) {
  job.comment = "mine unidle:checkpoint=B:usr1";
  const std::string message = WarningFor(job, rules.rules[0], {}, kNow).message;
  const std::string advised = message.substr(message.find("Comment=") + 8);
  EXPECT_EQ(SnoozeInComment(advised), 8h);
  EXPECT_EQ(SignalInComment(advised), (Signal{"USR1", true}));
}

TEST_F(Reclaim, VideoIsWorkButItsAbsenceIsNoEvidence) {
  for (const char* metric : {"DCGM_FI_DEV_ENC_UTIL", "DCGM_FI_DEV_DEC_UTIL"}) {
    RawSeries& video = Gpu(metric, 0, 1, {{"hpc_job", "7"}});
    EXPECT_EQ(Says(), "warn idle");
    Set(video, 9min, 60);
    EXPECT_EQ(Says(), "leave busy");
    all[0].labels.erase("hpc_job");
    EXPECT_EQ(Says(), "leave no_telemetry");
    all[0].labels["hpc_job"] = "7";
    Set(video, 9min, 2147483634);
  }
  EXPECT_EQ(Says(), "warn idle");
  Drop(all[0], 20min, 10min);
  EXPECT_EQ(Says(), "leave no_telemetry");
}

TEST_F(Reclaim, AnExporterWhoseEnergyCounterStandsStillIsStale) {
  RawSeries& energy = Gpu("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", 0, 0);
  EXPECT_EQ(Says(), "warn idle");
  const auto freeze = [&](Duration from_ago, Duration to_ago) {
    for (auto& [time, value] : energy.samples) {
      value = 7e4 * EpochSeconds(time > kNow - to_ago ? time : std::min(time, kNow - from_ago));
    }
    return Says();
  };
  EXPECT_EQ(freeze(2min, 0min), "warn idle");
  EXPECT_EQ(freeze(2h, 61min), "warn idle");
  EXPECT_EQ(freeze(3min, 0min), "leave no_telemetry");
  EXPECT_EQ(freeze(40min, 30min), "leave no_telemetry");
}

TEST_F(Reclaim, SavingIsForgivenButWorkAfterItIsNot) {
  Warn(1h);
  job.signal = Signal{"USR1"};
  EXPECT_EQ(Says(), "signal idle");
  Note(Step::kSignalling, 6min);
  EXPECT_EQ(Says(), "signal idle");
  Note(Step::kSignalled, 6min);
  EXPECT_EQ(Says(), "wait checkpointing");
  Note(Step::kSignalled, 8min);
  Set(all[0], 6min, 40);
  EXPECT_EQ(Says(), "stop idle");
  Set(all[0], 2min, 40);
  EXPECT_EQ(Says(), "withdraw busy");
}

TEST_F(Reclaim, CpuIsJudgedByItsPeakAndUnknownIsNotIdle) {
  for (Duration ago{}; ago <= 20min; ago += 1min) {
    Set(all[2], ago, 30);
  }
  EXPECT_EQ(Says(), "leave cpu_busy");
  all.pop_back();
  EXPECT_EQ(Says(), "leave no_telemetry");
  rules.rules[0].check_cpu = false;
  EXPECT_EQ(Says(), "warn idle");
  EXPECT_FALSE(Judge().evidence->peak_cpu_cores);
}

TEST_F(Reclaim, OneLabelledGpuDoesNotSpeakForTwo) {
  job.parts[0].devices = 2;
  job.parts[0].seats[0].indexes = {0, 1};
  EXPECT_EQ(Judge().evidence->method, "node");
  Set(all[1], 3min, 90);
  EXPECT_EQ(Says(), "leave no_telemetry");
  all.erase(all.begin() + 1);
  EXPECT_EQ(Says(), "leave no_telemetry");
}

TEST_F(Reclaim, WithNoLabelEveryBusyGpuMustBeAnothersAlone) {
  all[0].labels.erase("hpc_job");
  Set(all[1], 3min, 90);
  EXPECT_EQ(Says(), "leave no_telemetry");
  all[1].labels["hpc_job"] = "8";
  EXPECT_EQ(Says(), "leave no_telemetry");
  RawSeries& strangers = Gpu("unidle_agent_unattributed_processes", 1, 0);
  EXPECT_EQ(Says(), "warn idle");
  Set(strangers, 3min, 1);
  EXPECT_EQ(Says(), "leave no_telemetry");
  rules.trust_gpu_indexes = true;
  EXPECT_EQ(Says(), "warn idle");
  job.parts[0].seats[0].indexes = {1};
  EXPECT_EQ(Says(), "leave busy");
}

TEST_F(Reclaim, TheSameJobNumberOnAnotherHostIsNoEvidence) {
  for (RawSeries& series : all) {
    series.labels["Hostname"] = "n10";
  }
  EXPECT_EQ(Says(), "leave no_telemetry");
}

TEST_F(Reclaim, AnAgentWhoseClockStandsStillIsStale) {
  RawSeries& sampled = Add("unidle_agent_last_sample_timestamp_seconds", 0, {});
  for (auto& [time, value] : sampled.samples) {
    value = EpochSeconds(time) - 9999;
  }
  EXPECT_EQ(Says(), "warn idle");
  for (auto& [time, value] : sampled.samples) {
    value = EpochSeconds(std::min(time, kNow - 3min));
  }
  EXPECT_EQ(Says(), "leave no_telemetry");
}

TEST_F(Reclaim, ACardOrAnAgentThatWasGoneBeforeTheIdleTimeIsNoGap) {
  all[0].labels.erase("hpc_job");
  Drop(Add("unidle_agent_last_sample_timestamp_seconds", 0, {}), 61min, 0min);
  Drop(Gpu(kUtilization, 2, 0), 61min, 0min);
  EXPECT_EQ(Says(), "warn idle");
  Drop(all[1], 61min, 0min);
  EXPECT_EQ(Says(), "leave no_telemetry");
}

TEST_F(Reclaim, AMigInstanceNeedsItsOwnLabelAndEngineActivity) {
  MakePod();
  all[0].labels["GPU_I_ID"] = "3";
  EXPECT_EQ(Says(), "leave no_telemetry");
  all[0].labels["__name__"] = "DCGM_FI_PROF_GR_ENGINE_ACTIVE";
  RawSeries& neighbour = Gpu("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 0, 0.9, {{"GPU_I_ID", "4"}});
  EXPECT_EQ(Says(), "warn idle");
  neighbour.samples = all[0].samples;
  all[0].labels["pod_uid"] = "a namesake";
  EXPECT_EQ(Says(), "leave no_telemetry");
}

TEST_F(Reclaim, EveryContainerNeedsCpuSamples) {
  MakePod();
  job.parts[0].containers = 2;
  all.pop_back();
  const auto add = [&](Labels labels) {
    labels.insert({{"namespace", "a"}, {"pod", "p"}});
    Add("container_cpu_usage_seconds_total", 0, labels);
  };
  add({{"container", "sidecar"}});
  add({{"image", "pause"}});
  EXPECT_EQ(Says(), "leave no_telemetry");
  add({{"container", "main"}});
  EXPECT_EQ(Says(), "warn idle");
}

TEST_F(Reclaim, TheFirstRuleThatCoversAllOfItAppliesAndAnyPartCanExemptIt) {
  job.parts.push_back({.label = "8", .user = "ada", .partition = "cpu"});
  job.parts[0].partition = "gpu";
  rules.rules = {{.name = "a", .scope = {.partitions = {"gpu"}}}, {.name = "b", .scope = {.partitions = {"?pu"}}}};
  EXPECT_EQ(rules.For(job)->name, "b");
  job.kind = job.parts[0].kind = Kind::kServing;
  EXPECT_EQ(Says(), "leave serving");
  rules.exempt = {{.users = {"Ada"}}};
  EXPECT_EQ(Says(), "leave exempt");
}

TEST_F(Reclaim, APassIsCappedAndFreesNoMoreThanIsWanted) {
  tally.warnings = rules.max_warnings;
  EXPECT_EQ(Says(), "wait capped");
  Warn(1h);
  rules.rules[0].only_when_waiting = true;
  job.wanted_by = {"gpu"};
  EXPECT_EQ(Says(), "wait nobody_waits");
  tally.waiting["gpu"] = 1;
  EXPECT_EQ(Says(), "stop idle");
  tally.actions = rules.max_actions;
  EXPECT_EQ(Says(), "wait capped");
  tally.Free(job);
  EXPECT_EQ(Says(), "wait nobody_waits");
}

TEST_F(Reclaim, OnlyAJobThatWeAskedToGoCountsAsReclaimed) {
  const Listing there{.jobs = {job}, .staying = {"7"}};
  Warn(1h);
  EXPECT_FALSE(Reconcile(*open, there, kNow));
  EXPECT_EQ(Reconcile(*open, {}, kNow)->step, Step::kEnded);
  Note(Step::kStopping, 1min);
  EXPECT_EQ(Reconcile(*open, there, kNow)->step, Step::kFailed);
  EXPECT_EQ(Reconcile(*open, {}, kNow)->step, Step::kReclaimed);
  Note(Step::kFailed, 1min);
  EXPECT_EQ(Reconcile(*open, {}, kNow)->step, Step::kEnded);
}

TEST_F(Reclaim, WhatWasWonDoesNotGrowWhileReclaimIsDown) {
  job.limit = kNow + 1000h;
  for (const Step step : {Step::kSignalled, Step::kStopping}) {
    Case told;
    for (const Step each : {Step::kWarning, step}) {
      told.Add({.time = kNow - 72h, .step = each, .job = static_cast<const Subject&>(job), .idle_since = kNow - 74h});
    }
    const Winnings won = WonBy(std::vector{*Reconcile(told, {}, kNow)});
    EXPECT_DOUBLE_EQ(*won.gpu_hours, 2);
    EXPECT_DOUBLE_EQ(*won.most_gpu_hours, 1072);
  }
}

TEST(ReclaimWinnings, AreBoundedByTheLimitAndUnknownWithoutOne) {
  std::vector<Entry> entries = {
      {.time = kNow, .step = Step::kStopping, .job = {.gpus = 100}},
      {.time = kNow, .step = Step::kReclaimed, .job = {.gpus = 4, .limit = kNow + 10h}, .idle_since = kNow - 2h},
      {.time = kNow, .step = Step::kReclaimed, .job = {.gpus = 0.5, .limit = kNow + 1h}, .idle_since = kNow - 2h}};
  EXPECT_DOUBLE_EQ(*WonBy(entries).gpu_hours, 8.5);
  EXPECT_DOUBLE_EQ(*WonBy(entries).most_gpu_hours, 40.5);
  entries[2].job.limit = {};
  EXPECT_DOUBLE_EQ(*WonBy(entries).gpu_hours, 9);
  EXPECT_FALSE(WonBy(entries).most_gpu_hours);
}

TEST(ReclaimWords, TheOwnersCommentSurvivesAndOurAdviceIsNoSnooze) {
  for (const char* own : {"", "a [b] ", "{\"a\": 1}", "two\nlines"}) {
    const std::string warned = WithWarning(WithWarning(own, "first"), "run Comment=unidle:snooze=8h");
    EXPECT_EQ(WithoutWarning(warned), own);
    EXPECT_FALSE(SnoozeInComment(warned));
  }
  EXPECT_EQ(SnoozeInComment("a,unidle:snooze=90m b"), 90min);
  EXPECT_EQ(SnoozeInComment("Unidle:Snooze"), kLongestSnooze);
  EXPECT_EQ(SnoozeInComment("unidle:snooze=2"), kLongestSnooze);
}

TEST(ReclaimWords, ASignalIsReadAsSbatchReadsIt) {
  EXPECT_EQ(SignalInOptions("sbatch --signal=RB:SIGUSR2@90 a.sh"), (Signal{"USR2", true}));
  EXPECT_EQ(SignalInScript("#!/bin/sh\n\n#SBATCH -N1 --signal 10 # --signal=TERM\nrun\n"), (Signal{"10", false}));
  EXPECT_FALSE(SignalInScript("#!/bin/sh\n##SBATCH --signal=USR1\nrun\n#SBATCH --signal=USR1\n"));
  for (const char* line :
       {"--signal=KILL", "--signal=9", "--signal=--full", "--wrap timeout --signal=INT", "--signal"}) {
    EXPECT_FALSE(SignalInOptions(line)) << line;
  }
}

TEST(ReclaimWords, AMailerGetsNoNameThatItCouldTakeForMore) {
  for (const char* user : {"", "-a", "|sh", "a b", "a/b"}) {
    EXPECT_FALSE(RunMailCommand({"true", "{user}"}, {.user = user}, {})) << user;
  }
  EXPECT_TRUE(RunMailCommand({"test", "{user}", "=", "ada@example.org"}, {.user = "ada@example.org"}, {}));
}

}  // namespace
}  // namespace unidle::reclaim
