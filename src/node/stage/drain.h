#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/backoff.h"
#include "node/stage/outbox.h"
#include "node/stage/route.h"

namespace unidle::node::stage {

// For the job's standard error.
using Say = std::function<void(const std::string&)>;

// Copies each file that a job finishes in LOCAL to REMOTE. SIGIO must be blocked from the first Step on.
class Drain {
 public:
  // Before the job starts: brings back what it wrote on another node, and sets `presence`, which marks the route as in
  // use. It leaves no thread running.
  static Result<Drain> Begin(Route route, const DrainOptions& options, File& presence, const Say& say);

  // While the job runs. Does nothing until it is time to look again, or to retry.
  void Step(const Say& say);
  // Once it has ended. Returns when all is safe, or nothing has moved for the options' patience.
  Status Finish(const File& presence, const Say& say);

 private:
  using Clock = std::chrono::steady_clock;
  struct Outcome {
    std::size_t sent = 0;
    std::vector<std::string> waiting;
    std::vector<std::string> problems;
  };

  Drain(Route route, const DrainOptions& options, const Listing& safe)
      : route_(std::move(route)), options_(options), outbox_(route_.local(), safe) {}
  Outcome Pass(bool job_ended, bool is_last_job, const Say& say);
  void Send(Survey& survey, bool job_ended, Outcome& outcome, const Say& say);
  Status SetAside(std::vector<Outgoing>& files);
  void MirrorDeletions(bool all_ended);
  void Clean() const;

  Route route_;
  DrainOptions options_;
  Outbox outbox_;
  Backoff backoff_{std::chrono::seconds{1}, std::chrono::seconds{30}};
  Clock::time_point next_step_;
  Clock::duration look_time_{};
  bool is_failing_ = false;
  std::size_t sent_files_ = 0;
  std::int64_t sent_bytes_ = 0;
  std::vector<std::string> set_aside_;
  std::vector<std::string> temporary_;
};

}  // namespace unidle::node::stage
