#include "replay/demo_workload.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace unidle::demo {
namespace {

using std::chrono::hours;
using std::chrono::minutes;

struct Profile {
  Habit habit;
  const char* name;
  double share;  // Of the GPU-hours asked for.
  int gpus;      // A CPU-only job counts as those that it may strand.
  double mean_hours;
  int limit_hours;
  int first_user;
  int users;
};

constexpr auto kProfiles = std::to_array<Profile>({
    {Habit::kHealthy, "pretrain", 0.09, 16, 9, 24, 1, 2},
    {Habit::kHealthy, "train-vision", 0.10, 8, 6, 24, 3, 3},
    {Habit::kHealthy, "finetune", 0.10, 4, 3, 48, 4, 6},
    {Habit::kHealthy, "evaluate", 0.04, 1, 1, 24, 1, 20},
    {Habit::kNotebook, "jupyter", 0.13, 1, 20, 48, 10, 6},
    {Habit::kUsesOneGpu, "train-baseline", 0.06, 4, 6, 24, 16, 2},
    {Habit::kSmallBatch, "sweep", 0.06, 1, 2, 48, 18, 2},
    {Habit::kSlowLoader, "train-video", 0.08, 2, 5, 24, 7, 2},
    {Habit::kSlowCheckpoints, "train-speech", 0.10, 4, 8, 24, 2, 2},
    {Habit::kServer, "vllm-serve", 0.07, 2, 1.2, 4, 21, 1},
    {Habit::kSmallModel, "train-tabular", 0.05, 1, 4, 24, 22, 2},
    {Habit::kHangs, "train-moe", 0.05, 4, 8, 12, 5, 1},
    {Habit::kCrashes, "train-agent", 0.07, 2, 5, 24, 8, 3},
    {Habit::kCpuOnly, "preprocess", 0.10, 4, 4, 12, 24, 2},
});

constexpr Duration kColdStart = minutes{18};
constexpr Duration kCheckpointEvery = minutes{40};
constexpr Duration kCheckpointTakes = minutes{8};

double Noise(const Job& job, std::size_t card, Duration elapsed) {
  return Random(static_cast<std::uint64_t>(job.id) * 64 + card, static_cast<std::uint64_t>(elapsed.count())).Uniform();
}

// Busier by day and on weekdays; 1 at the peak.
double Busyness(Time time) {
  const double hour = std::fmod(EpochSeconds(time) / 3600, 24);
  const std::chrono::weekday day{std::chrono::floor<std::chrono::days>(time)};
  return (hour >= 8 && hour < 19 ? 1 : 0.35) * (day.iso_encoding() >= 6 ? 0.4 : 1);
}

void AddJobs(const Profile& profile, Span period, int gpus, bool research, Random& random, std::vector<Job>& jobs) {
  constexpr double kMeanBusyness = 0.537;
  const int size = std::min(profile.gpus, gpus >= 32 ? 16 : std::min(gpus, 8));
  const double per_hour = (research ? 0.42 : 0.74) * gpus * profile.share / (size * profile.mean_hours) / kMeanBusyness;
  const auto length = [](double count) {
    return std::chrono::round<std::chrono::seconds>(std::chrono::duration<double, hours::period>(count));
  };
  for (Time now = period.from; (now += length(random.Exponential(1 / per_hour))) < period.to;) {
    if (random.Uniform() > Busyness(now)) {
      continue;
    }
    Job job{.habit = profile.habit,
            .name = profile.name,
            .research = research,
            .nodes = (size + 7) / 8,
            .submit = now,
            .limit = hours{profile.limit_hours}};
    job.user = profile.first_user + static_cast<int>(profile.users * std::pow(random.Uniform(), 2));
    job.gpus = profile.habit == Habit::kCpuOnly ? 0 : size / job.nodes;
    job.cpus = profile.habit == Habit::kCpuOnly ? 32 : 6 * job.gpus;
    job.length = length(profile.mean_hours * random.Between(0.5, 1.5));
    jobs.push_back(std::move(job));
  }
}

}  // namespace

std::vector<Job> MakeJobs(Span period, int general_gpus, int research_gpus, Random& random) {
  std::vector<Job> jobs;
  for (const Profile& profile : kProfiles) {
    AddJobs(profile, period, general_gpus, false, random, jobs);
    if (research_gpus > 0 && profile.habit != Habit::kCpuOnly) {
      AddJobs(profile, period, research_gpus, true, random, jobs);
    }
  }
  std::ranges::stable_sort(jobs, {}, &Job::submit);
  int id = 410000;
  for (Job& job : jobs) {
    job.id = ++id;
  }
  return jobs;
}

std::string_view PlantedWaste(const Job& job, std::size_t card, Duration elapsed) {
  switch (job.habit) {
    case Habit::kNotebook:
      return elapsed % hours{5} >= minutes{40} ? "idle_interactive" : "";
    case Habit::kUsesOneGpu:
      return card > 0 ? "unused_gpus" : "";
    case Habit::kSlowCheckpoints:
      return elapsed % kCheckpointEvery >= kCheckpointEvery - kCheckpointTakes ? "periodic_stalls" : "";
    case Habit::kServer:
      return elapsed < kColdStart ? "cold_starts" : "";
    case Habit::kHangs:
      return elapsed > job.length * 2 / 5 ? "suspected_hangs" : "";
    case Habit::kSlowLoader:
      return "data_loading";
    case Habit::kSmallBatch:
      return "low_utilization";
    case Habit::kSmallModel:
      return "oversized_gpu";
    default:
      return "";
  }
}

Reading ReadingOf(const Job& job, std::size_t card, Duration elapsed) {
  const double noise = Noise(job, card, elapsed);
  const auto running = [](double kernel, double fill, double memory) {
    return Reading{kernel, kernel * fill, memory, 0.14 + 0.9 * kernel * fill};
  };
  const std::string_view waste = PlantedWaste(job, card, elapsed);
  if (waste == "suspected_hangs") {
    return {1, 0.04, 0.82, 0.2};
  }
  if (waste == "data_loading") {
    return running(noise < 0.5 ? 0.12 + 0.2 * noise : 0.8 + 0.2 * noise, 0.75, 0.55);
  }
  if (waste == "low_utilization") {
    return running(0.18 + 0.12 * noise, 0.4, 0.08);
  }
  if (waste == "oversized_gpu") {
    return running(0.8 + 0.1 * noise, 0.35, 0.09);
  }
  if (!waste.empty()) {
    return running(0, 0, waste == "unused_gpus" ? 0 : 0.4);
  }
  if (job.habit == Habit::kNotebook) {
    return running(0.5 + 0.3 * noise, 0.6, 0.4);
  }
  if (job.habit == Habit::kServer) {
    return running(0.55 + 0.3 * noise, 0.7, 0.9);
  }
  return running(0.92 + 0.08 * noise, 0.82, 0.82);
}

}  // namespace unidle::demo
