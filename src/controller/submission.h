#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "model/checkpointing.h"
#include "model/choice.h"

// A command on the hardware of a plan's option.
namespace unidle::controller {

struct Mount {
  std::string source;  // A path, or on Kubernetes a volume claim, or for SkyPilot a bucket.
  std::string target;
  bool read_only = false;

  // "SOURCE[:TARGET][:ro]"
  static Result<Mount> Parse(const std::string& text);
};

enum class Launcher : std::uint8_t { kAuto, kTorchrun, kNone };

struct Submission {
  Choice choice;  // With the user's changes, command and variables.
  std::string name;
  std::optional<int> minutes;  // The time limit.
  Launcher launcher = Launcher::kAuto;
  std::string gpu_type;  // The scheduler's own name for the GPU; "any" for no constraint.
  std::string image;
  std::vector<Mount> mounts;
  std::string account;
  std::string workdir;
  Checkpointing checkpointing;
  std::vector<std::string> wrapper;  // The `unidle run ... --` that does that; empty for none.

  [[nodiscard]] bool IsAmd() const { return choice.gpu.starts_with("MI"); }
  [[nodiscard]] std::int64_t HostMebibytes() const;
};

// What each node runs. A launcher for several nodes reads PET_NODE_RANK, PET_MASTER_ADDR and PET_MASTER_PORT.
Result<std::vector<std::string>> NodeCommand(const Submission& submission);
// For a reader that expands variables, and takes $$ for $.
std::string DoubleDollars(std::string_view text);
// Each word quoted for Bash.
std::string BashWords(const std::vector<std::string>& words);

struct SlurmOptions {
  std::string qos;
  bool pyxis = false;  // Otherwise an image runs under Apptainer.
};
Result<std::string> SbatchScript(const Submission& submission, const SlurmOptions& options);
// Returns the job's id.
Result<std::string> SubmitToSlurm(const std::string& script);
// Of the cluster that it would go to. Empty where Slurm does not say.
std::string SlurmClusterName();

Result<std::string> SkyPilotTask(const Submission& submission);
Status SubmitToSkyPilot(const Submission& submission, const std::string& task);

}  // namespace unidle::controller
