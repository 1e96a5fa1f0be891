#include "clients/slurm.h"

#include <fmt/core.h>

#include "base/subprocess.h"
#include "base/text.h"
#include "node/doctor/doctor.h"

namespace unidle::doctor {
namespace {

Result<std::string> Ask(std::vector<std::string> arguments) {
  return CaptureText(SlurmCommand(std::move(arguments), std::chrono::seconds{30}));
}

std::string Setting(std::string_view config, std::string_view name) {
  for (const std::string_view line : Split(config, '\n')) {
    if (const auto [key, value] = Cut(line, '='); Trim(key) == name) {
      return std::string(Trim(value));
    }
  }
  return "";
}

Exam Accounting(const std::string& config) {
  if (!Setting(config, "AccountingStorageType").contains("slurmdbd")) {
    return {"slurm_accounting", Health::kMissing, "Slurm keeps no history of jobs",
            "audit and simulate need one: run slurmdbd, with AccountingStorageType=accounting_storage/slurmdbd"};
  }
  if (const Result<std::string> jobs = Ask({"sacct", "-nX", "-S", "now", "-o", "JobID"}); !jobs) {
    return {"slurm_accounting", Health::kBroken, jobs.error().message,
            "See whether it is running: systemctl status slurmdbd"};
  }
  const std::string recorded = Setting(config, "AccountingStorageTRES") + ",";
  if (!recorded.contains("gres/gpu,")) {
    return {"slurm_accounting", Health::kMissing, "the history does not say how many GPUs a job had",
            "Add gres/gpu to AccountingStorageTRES in slurm.conf"};
  }
  return {"slurm_accounting", Health::kOk, "sacct answers, and records GPUs"};
}

}  // namespace

void ExamineSlurm(Checkup& checkup) {
  const Result<std::string> config = Ask({"scontrol", "show", "config"});
  if (!config) {
    checkup.push_back({"slurm", Health::kBroken, config.error().message,
                       "Ask on a login node, or see: unidle audit --how-to-export"});
    return;
  }
  checkup.push_back(
      {"slurm", Health::kOk,
       fmt::format("{}, cluster {}", Setting(*config, "SLURM_VERSION"), Setting(*config, "ClusterName"))});
  checkup.push_back(Accounting(*config));
  // slurmdbd has a PrivateData of its own, so without its answer nothing is known.
  if (checkup.back().health != Health::kBroken) {
    checkup.push_back(
        SeesAllJobs() ? Exam{"slurm_visibility", Health::kOk, "you see every user's jobs"}
                      : Exam{"slurm_visibility", Health::kMissing, "PrivateData hides other users' jobs from you",
                             "An audit of the cluster needs them: sacctmgr modify user YOU set AdminLevel=Operator"});
  }
  const std::string tracking = Setting(*config, "ProctrackType");
  checkup.push_back(
      tracking.ends_with("cgroup")
          ? Exam{"slurm_cgroups", Health::kOk, "jobs have cgroups"}
          : Exam{"slurm_cgroups", Health::kMissing, "jobs are tracked by " + tracking,
                 "The agent finds jobs by their cgroups, and without them a preemption kills a job before it is "
                 "saved: ProctrackType=proctrack/cgroup"});
}

}  // namespace unidle::doctor
