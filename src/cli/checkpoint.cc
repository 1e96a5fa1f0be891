#include <climits>
#include <memory>

#include "cli/checkpoint_flags.h"
#include "cli/output.h"
#include "cli/values.h"
#include "node/checkpoint/by_hand.h"
#include "node/checkpoint/obstacles.h"
#include "report/checkpoint_report.h"

namespace unidle::cli {
namespace {

struct Flags {
  std::string pid;
  std::string folder;
  std::string keep;
  bool stop = false;
  bool check = false;
  bool json = false;
};

Status RunCommand(const Flags& flags) {
  const int pid = UNIDLE_TRY(WholeIfGiven("PID", flags.pid, 1, INT_MAX)).value_or(0);
  const int keep =
      UNIDLE_TRY(WholeIfGiven("--checkpoint-keep", flags.keep, 1, kMostImages)).value_or(Checkpointing().keep);
  if (flags.check) {
    const CheckpointCheck check = checkpoint::Check(pid, flags.folder);
    UNIDLE_TRY(Print(flags.json ? JsonReport(check) : TerminalReport(check)));
    return check.CanSave() ? Status() : ExternalError("the check failed");
  }
  if (pid == 0 || flags.folder.empty()) {
    return InputError("name a process and a folder, as in: unidle checkpoint 4242 --checkpoint-dir images");
  }
  using checkpoint::Afterwards;
  const checkpoint::Image image =
      UNIDLE_TRY(SaveProcess(pid, flags.folder, flags.stop ? Afterwards::kKill : Afterwards::kResume, keep));
  const SavedImage saved{image.path, pid, static_cast<double>(image.manifest.Bytes()), image.manifest.pause,
                         flags.stop};
  return Print(flags.json ? JsonReport(saved) : TerminalReport(saved));
}

}  // namespace

Subcommand CheckpointCommand() {
  const auto flags = std::make_shared<Flags>();
  return {"checkpoint",
          "Save a running job with CRIU, GPU state included",
          "  unidle checkpoint 4242 --check\n"
          "  unidle checkpoint 4242 --checkpoint-dir /scratch/images\n"
          "  unidle checkpoint 4242 --checkpoint-dir /scratch/images --stop",
          {{"pid", &flags->pid, "[PID]", "The job's first process; --check can do without"},
           Formerly("--dir", {"--checkpoint-dir", &flags->folder, "FOLDER", "For this job's images"}),
           {"--stop", &flags->stop, "", "End the job once its image is safe; otherwise it goes on"},
           Formerly("--keep", {"--checkpoint-keep", &flags->keep, "N", "Images to keep (2)"}),
           {"--check", &flags->check, "", "Only say whether this machine and process can be saved, and why not"},
           {"--json", &flags->json, "", "Print JSON"}},
          [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
