#include "clients/slurm.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "base/subprocess.h"
#include "base/text.h"
#include "formats/read.h"

namespace unidle {
namespace {

std::string SlurmTime(Time time) { return FormatIso(time).substr(0, 19); }

bool HidesJobs(std::string_view config) {
  return std::ranges::any_of(Split(config, '\n'), [](std::string_view line) {
    return line.starts_with("PrivateData") && line.contains("jobs");
  });
}

Status Collect(const SlurmExport& wanted, Records& records) {
  const std::string name =
      Join({wanted.arguments.begin(), wanted.arguments.begin() + (wanted.arguments[0] == "sacct" ? 1 : 4)}, " ");
  File output = UNIDLE_TRY(Capture(SlurmCommand(wanted.arguments)));
  if (output.Size() == 0 && !wanted.essential) {
    return {};
  }
  Input input = UNIDLE_TRY(Input::FromFile(std::move(output), name));
  return ReadInput(input, records);
}

}  // namespace

Command SlurmCommand(std::vector<std::string> arguments, Duration timeout) {
  return {.arguments = std::move(arguments),
          .environment = {"TZ=UTC", "SLURM_TIME_FORMAT=%s"},
          .drop_prefixes = {"SACCT_", "SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_"},
          .timeout = timeout};
}

bool SeesAllJobs() {
  if (geteuid() == 0) {
    return true;
  }
  const std::string config = CaptureText(SlurmCommand({"scontrol", "show", "config"})).value_or("") +
                             CaptureText(SlurmCommand({"sacctmgr", "show", "configuration"})).value_or("");
  if (!HidesJobs(config)) {
    return true;
  }
  const passwd* me = getpwuid(geteuid());
  if (me == nullptr) {
    return false;
  }
  const std::string level = CaptureText(SlurmCommand({"sacctmgr", "-nP", "show", "user",
                                                      std::string("name=") + me->pw_name, "format=AdminLevel"}))
                                .value_or("");
  return ContainsAny(level, {"Operator", "Admin"}) || config.contains(std::string("= ") + me->pw_name + "(");
}

std::vector<SlurmExport> SlurmExports(const std::string& from, const std::string& to) {
  const std::string fields =
      "JobID,JobIDRaw,Cluster,User,Account,Partition,QOS,Reservation,State,Reason,Submit,Eligible,Start,End,"
      "ElapsedRaw,Suspended,TimelimitRaw,NodeList,ReqTRES,AllocTRES,AdminComment,JobName";
  return {
      {"sacct.txt", {"sacct", "-aXDP", "--noconvert", "-S", from, "-E", to, "-o", fields}, true},
      {"nodes.txt", {"scontrol", "-ad", "show", "node"}, true},
      {"queue.txt", {"scontrol", "-ad", "show", "job"}},
      {"events.txt",
       {"sacctmgr", "-P", "show", "event", "Event=Node", "Start=" + from, "End=" + to,
        "format=NodeName,Start,End,State,Reason"}},
      {"reservations.txt",
       {"sacctmgr", "-P", "show", "reservation", "Start=" + from, "End=" + to,
        "format=Name,NodeNames,Start,End,Flags"}},
      {"qos.txt",
       {"sacctmgr", "-P", "show", "qos", "format=Name,GrpTRES,GrpJobs,MaxTRESPU,MaxJobsPU,MaxTRESPA,MaxJobsPA"}},
  };
}

Status CollectSlurm(Span period, Records& records, Progress& progress) {
  for (const SlurmExport& wanted :
       SlurmExports(SlurmTime(period.from), SlurmTime(period.to + std::chrono::seconds{1}))) {
    progress.Show("Asking Slurm for " + std::string(Cut(wanted.file, '.').first));
    const Status read = Collect(wanted, records);
    if (read) {
      continue;
    }
    if (wanted.essential) {
      return ExternalError(read.error().message);
    }
    records.notes.Warn("slurm_command_failed", "a Slurm command failed, so the audit lacks its part",
                       read.error().message);
  }
  records.lacks_users |= !SeesAllJobs();
  records.queried = records.queried.Within(period);
  return {};
}

}  // namespace unidle
