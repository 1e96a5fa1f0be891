#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/random.h"
#include "base/time.h"

// The jobs of the demo's made-up cluster, and how each behaves on its GPUs.
namespace unidle::demo {

enum class Habit : std::uint8_t {
  kHealthy,
  kNotebook,
  kUsesOneGpu,
  kSmallBatch,
  kSlowLoader,
  kSlowCheckpoints,
  kServer,
  kSmallModel,
  kHangs,
  kCrashes,
  kCpuOnly,
};

struct Job {
  int id = 0;
  Habit habit = Habit::kHealthy;
  std::string name;
  int user = 0;
  bool research = false;  // Which of the two partitions.
  int nodes = 1;
  int gpus = 0;  // On each node, as are the CPUs.
  int cpus = 0;
  Time submit;
  Duration length{};
  Duration limit{};

  // Set by the scheduler.
  Maybe<Time> start;
  Maybe<Time> end;
  std::string state = "PENDING";
  std::vector<std::pair<int, int>> cards;  // Node and GPU index.
  std::vector<int> hosts;
};

struct Reading {
  double kernel = 0;
  double sm = 0;
  double memory = 0;  // Of the card.
  double power = 0;   // Of the limit.
};

// In order of submission. A partition of 0 GPUs gets no jobs.
std::vector<Job> MakeJobs(Span period, int general_gpus, int research_gpus, Random& random);

// What the job's `card`th GPU shows, `elapsed` into the run.
Reading ReadingOf(const Job& job, std::size_t card, Duration elapsed);
// The id of the finding that should explain that GPU's time then; empty if none should.
std::string_view PlantedWaste(const Job& job, std::size_t card, Duration elapsed);

}  // namespace unidle::demo
