#include "node/checkpoint/slurm_job.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/subprocess.h"
#include "base/text.h"
#include "clients/slurm.h"
#include "model/reclaim_mark.h"
#include "node/checkpoint/say.h"

namespace unidle::checkpoint {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Duration kCommandTime = 20s;
constexpr int kRequeueTries = 3;

std::optional<std::int64_t> Variable(const char* name) { return ParseInteger(Environment(name)); }

// One task of an array has the array's own number, which would stand for all of them.
std::string JobId() {
  const auto array = Variable("SLURM_ARRAY_JOB_ID");
  const auto task = Variable("SLURM_ARRAY_TASK_ID");
  const auto job = Variable("SLURM_JOB_ID");
  if (job && array && task) {
    return fmt::format("{}_{}", *array, *task);
  }
  return job ? std::to_string(*job) : "";
}

Result<std::string> Slurm(std::vector<std::string> arguments) {
  return CaptureText(SlurmCommand(std::move(arguments), kCommandTime));
}

Result<std::string> Show(const char* format) {
  return Slurm({"squeue", "--noheader", "--states=all", "--jobs=" + JobId(), std::string("--format=") + format});
}

std::optional<Time> EndIn(std::string_view text) {
  const std::optional<double> seconds = ParseNumber(Trim(Cut(text, '\n').first));
  return seconds ? TimeOf(*seconds) : std::nullopt;
}

// Returns what to tell the user.
Result<std::string> RequeueOnce() {
  const std::string id = JobId();
  const std::string row = UNIDLE_TRY(Show("%T|%r|%k"));
  const auto [state, rest] = Cut(row, '|');
  const auto [reason, comment] = Cut(rest, '|');
  const bool timed_out = state == "TIMEOUT" || (state == "COMPLETING" && reason == "TimeLimit");
  if (state != "RUNNING" && !timed_out) {
    return fmt::format("job {} is {}, so whether it runs again is left to Slurm", id, Lower(state));
  }
  if (reclaim::WarnsOfCancelling(comment)) {
    return fmt::format("job {} is being cancelled for its idle GPUs, so it is not requeued", id);
  }
  UNIDLE_TRY(Slurm({"scontrol", "requeue", id}));
  return fmt::format("job {} is requeued", id);
}

void RequeueNow(int max_requeues) {
  if (const std::int64_t restarts = Variable("SLURM_RESTART_COUNT").value_or(0); restarts >= max_requeues) {
    Say(fmt::format("job {} is not requeued: it has restarted {} times, and --max-requeues is {}", JobId(), restarts,
                    max_requeues));
    return;
  }
  Result<std::string> outcome = RequeueOnce();
  for (int tries = 1; !outcome && tries < kRequeueTries; ++tries) {
    std::this_thread::sleep_for(500ms);
    outcome = RequeueOnce();
  }
  Say(outcome ? *outcome
              : fmt::format("job {} could not be requeued, so submit it again: {}", JobId(), outcome.error().message));
}

void AwaitUntil(Clock::time_point deadline, const auto& has_happened) {
  while (!has_happened() && Clock::now() < deadline) {
    std::this_thread::sleep_for(200ms);
  }
}

}  // namespace

std::optional<Time> StatedEndOfJob() {
  return JobId().empty() ? std::nullopt : EndIn(Environment("SLURM_JOB_END_TIME"));
}

std::optional<Time> AskEndOfJob() { return JobId().empty() ? std::nullopt : EndIn(Show("%e").value_or("")); }

void WarnOtherTasks() {
  if (const auto step = Variable("SLURM_STEP_ID"); step && Variable("SLURM_STEP_NUM_TASKS") > 1) {
    [[maybe_unused]] const auto sent = Slurm({"scancel", "--signal=URG", fmt::format("{}.{}", JobId(), *step)});
  }
}

void Requeue(int max_requeues, Duration patience) {
  const std::int64_t tasks = Variable("SLURM_STEP_NUM_TASKS").value_or(1);
  if (JobId().empty()) {
    return;
  }
  if (tasks <= 1) {
    RequeueNow(max_requeues);
    return;
  }
  // Tasks that do not share this folder, or cannot write to it, each wait for the whole time.
  const fs::path folder = fmt::format(".unidle-saved-{}.{}.{}", JobId(), Variable("SLURM_STEP_ID").value_or(0),
                                      Variable("SLURM_RESTART_COUNT").value_or(0));
  std::error_code error;
  fs::create_directory(folder, error);
  const bool is_marked = std::ofstream(folder / std::to_string(Variable("SLURM_PROCID").value_or(0))).is_open();
  const auto is_gone = [&] { return is_marked && !fs::exists(folder, error) && !error; };
  AwaitUntil(Clock::now() + patience, [&] {
    return is_gone() || std::distance(fs::directory_iterator(folder, error), fs::directory_iterator()) >= tasks;
  });
  if (!is_marked || fs::create_directory(folder / "requeuing", error)) {
    RequeueNow(max_requeues);
    fs::remove_all(folder, error);
  } else {
    AwaitUntil(Clock::now() + 2 * kRequeueTries * kCommandTime, is_gone);
  }
}

}  // namespace unidle::checkpoint
