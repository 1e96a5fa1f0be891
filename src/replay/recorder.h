#pragma once

#include <span>

#include "replay/course.h"
#include "replay/replay.h"

namespace unidle::replay {

// A time in which a job kept the same seats.
struct Stay {
  Time eligible;
  Span span;
  Duration work{};  // Done in it, whether or not that was lost later.
  bool last = false;
};

// Writes a replay down as a history, with the activity that was measured of each job carried over.
class Recorder {
 public:
  Recorder(const Workload& workload, Replayed& replayed);

  void Add(const Task& task, const Course& course, const Stay& stay, std::span<const placement::Seat> seats);
  // For a job that waits at the end.
  void AddWaiting(const Task& task, Time eligible);

 private:
  Run& Copy(const Task& task, Time eligible);
  void AddUsage(const Task& task, const Course& course, const Stay& stay, GpuUnits asked);

  const Workload& workload_;
  History& history_;
  Usage& usage_;
  Bins bins_;
};

// The share of the cards that a seat is, or for one that has its node to itself, all of them.
GpuUnits UnitsOf(const placement::Seat& seat, const History& frame);

}  // namespace unidle::replay
