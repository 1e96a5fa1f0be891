#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "base/subprocess.h"
#include "formats/records.h"

namespace unidle {

// One of Slurm's tools, without the user's own defaults, which could hide jobs or change the output's form.
Command SlurmCommand(std::vector<std::string> arguments, Duration timeout = std::chrono::minutes{30});

// One of the read-only commands whose output an audit of Slurm needs.
struct SlurmExport {
  std::string file;  // A name for its output.
  std::vector<std::string> arguments;
  bool essential = false;
};

// `from` and `to` are in a form that sacct reads; so is "now-30days".
std::vector<SlurmExport> SlurmExports(const std::string& from, const std::string& to);

// PrivateData=jobs, in slurm.conf or slurmdbd.conf, hides other users' jobs from all but operators.
bool SeesAllJobs();

// Runs those commands and reads their output.
Status CollectSlurm(Span period, Records& records, Progress& progress);

}  // namespace unidle
