#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "controller/reclaim/cluster.h"
#include "controller/reclaim/slurm_queue.h"
#include "controller/reclaim/slurm_words.h"

namespace unidle::reclaim {
namespace {

class Slurm final : public Cluster {
 public:
  Result<Listing> List() override {
    nodes_ = UNIDLE_TRY(ListSlurmNodes());
    return ListSlurmJobs(nodes_, nullptr);
  }

  Result<Listing> ListAround(const Job& job) override { return ListSlurmJobs(nodes_, &job); }

  // Slurm keeps a job's --signal and shows it nowhere, so it is read from where the owner wrote it.
  Result<std::optional<Signal>> SignalOf(const Job& job) override {
    if (std::optional<Signal> signal = SignalInComment(job.comment)) {
      return signal;
    }
    const Result<std::string> line = RunSlurm({"sacct", "-anXP", "-j", job.target, "-o", "SubmitLine"});
    if (!line && !line.error().message.contains("storage is disabled") &&
        !line.error().message.contains("SubmitLine")) {
      return std::unexpected(line.error());
    }
    if (std::optional<Signal> signal = SignalInOptions(line.value_or("")); signal || !job.is_batch) {
      return signal;
    }
    const std::string script = UNIDLE_TRY(RunSlurm({"scontrol", "write", "batch_script", job.parts[0].label, "-"}));
    // scontrol can fail at this and exit with 0.
    if (script.empty()) {
      return ExternalError("scontrol would not show its script, which may ask for a checkpoint signal");
    }
    return SignalInScript(script);
  }

  Result<std::string> Objection(const Job& /*job*/) override { return ""; }

  Status Post(const Job& job, const Notice& notice) override {
    if (notice.step == Step::kReclaimed && notice.action != Action::kRequeue) {
      return {};
    }
    if (notice.step == Step::kWarning) {
      UNIDLE_TRY(SetComment(job, WithWarning(job.comment, notice.message)));
      const std::optional<Job> after = UNIDLE_TRY(Find(job));
      if (!after || !after->bears_warning) {
        return ExternalError("Slurm did not keep the job's new comment");
      }
      // This reaches a terminal if the job has one, and Slurm does not say whether it did.
      [[maybe_unused]] const auto told =
          RunSlurm({"scontrol", "notify", job.parts[0].label, "unidle: " + notice.message});
      return {};
    }
    // The owner may have changed the comment since the pass began. A requeued job was read a moment ago.
    const std::optional<Job> now = notice.step == Step::kReclaimed ? job : UNIDLE_TRY(Find(job));
    return now && now->bears_warning ? SetComment(*now, WithoutWarning(now->comment)) : Status();
  }

  Status Send(const Job& job, const Signal& signal) override {
    std::vector<std::string> command = {"scancel", "--signal=" + signal.name, job.id};
    if (signal.to_batch_shell && job.is_batch) {
      command.insert(command.begin() + 1, "--batch");
    }
    UNIDLE_TRY(RunSlurm(command));
    return {};
  }

  // scancel exits with 0 for much that it did not do, so only the queue is believed.
  Effect Stop(const Job& job, Action action) override {
    const Result<std::string> asked =
        action == Action::kRequeue ? RunSlurm({"scontrol", "requeue", job.id}) : RunSlurm({"scancel", job.id});
    const Result<std::optional<Job>> after = Find(job);
    if (!after) {
      return {Effect::State::kUnknown, after.error().message};
    }
    if (!asked) {
      const bool is_refused = *after && ContainsAny(asked.error().message, {"denied", "not permitted", "Invalid user"});
      return {is_refused ? Effect::State::kRefused : Effect::State::kUnknown, asked.error().message};
    }
    return *after ? Effect{Effect::State::kUnknown, "Slurm took the request, and the job still runs"}
                  : Effect{Effect::State::kDone};
  }

 private:
  Result<std::optional<Job>> Find(const Job& job) {
    const Listing listing = UNIDLE_TRY(ListAround(job));
    const auto found = std::ranges::find(listing.jobs, job.instance, &Job::instance);
    return found == listing.jobs.end() ? std::nullopt : std::optional(*found);
  }

  static Status SetComment(const Job& job, const std::string& comment) {
    UNIDLE_TRY(RunSlurm({"scontrol", "update", "JobId=" + job.target, "Comment=" + comment}));
    return {};
  }

  SlurmNodes nodes_;
};

}  // namespace

std::unique_ptr<Cluster> SlurmCluster() { return std::make_unique<Slurm>(); }

}  // namespace unidle::reclaim
