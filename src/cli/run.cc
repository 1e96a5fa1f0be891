#include <unistd.h>

#include <memory>

#include "base/escape.h"
#include "cli/checkpoint_flags.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/run_data.h"
#include "cli/settings.h"
#include "cli/values.h"
#include "cli/work_flags.h"
#include "formats/job/readers.h"
#include "node/wrap.h"

namespace unidle::cli {
namespace {

namespace fs = std::filesystem;

struct RunFlags {
  std::vector<std::string> command;
  std::string report;
  std::string html;
  std::string trace_after = "10";
  std::string trace_steps = "5";
  std::string probe_time;
  WorkFlags work;
  PriceFlags money;
  DataFlags data;
  CheckpointFlags saving;
  bool trace = false;
  bool probe = false;
  bool no_hook = false;
  bool quiet = false;
};

// These are written again and again. `--report train.py`, with the report's name forgotten, must not destroy the
// script.
Status CheckTargets(const RunFlags& flags) {
  std::error_code ignored;
  for (const auto& [flag, path] : {std::pair("--report ", flags.report), std::pair("--html ", flags.html)}) {
    const bool is_stream =
        path == "-" || path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
    if (path != "/dev/null" && (is_stream || (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)))) {
      return InputError(flag + Quoted(path) + ": name a file; standard output is the job's");
    }
  }
  if (fs::is_regular_file(flags.report, ignored) && fs::file_size(flags.report, ignored) > 0 &&
      !flags.report.ends_with(".json") && !ReadSavedReport(flags.report).value_or(std::nullopt)) {
    return InputError("--report " + Quoted(flags.report) + " would overwrite a file of another kind");
  }
  return CheckPageTarget(flags.html);
}

Status RunCommand(RunFlags& flags) {
  if (flags.command.empty()) {
    return InputError("name a command, as in: unidle run -- python train.py");
  }
  if (!flags.probe_time.empty() && !(flags.probe && ParseDuration(flags.probe_time) > Duration{})) {
    return InputError(flags.probe ? "--probe-time " + Quoted(flags.probe_time) + ": write a duration such as 90s or 5m"
                                  : "--probe-time goes with --probe");
  }
  if (flags.trace && flags.no_hook) {
    return InputError("--trace needs the hook that --no-hook leaves out");
  }
  const Checkpointing checkpointing = UNIDLE_TRY(flags.saving.Settings());
  if ((flags.probe && checkpointing.is_on()) || (flags.trace && checkpointing.criu)) {
    return InputError(flags.probe ? "--probe ends the job for good, so it does not go with checkpoints"
                                  : "--trace needs the hook, which cannot be saved with --criu");
  }
  UNIDLE_TRY(CheckTargets(flags));
  node::WrapOptions options{.command = flags.command,
                            .report = flags.report,
                            .page = flags.html,
                            .hook = !flags.no_hook && !checkpointing.criu,
                            .trace = (flags.trace || flags.probe) && !flags.no_hook,
                            .probe = flags.probe,
                            .probe_time = ParseDuration(flags.probe_time),
                            .quiet = flags.quiet,
                            .colour = WantsColour(STDERR_FILENO),
                            .checkpointing = checkpointing};
  options.trace_after = UNIDLE_TRY(WholeNumber("--trace-after", flags.trace_after, 1, INT32_MAX / 2));
  options.trace_steps = UNIDLE_TRY(WholeNumber("--trace-steps", flags.trace_steps, 1, 1000));
  options.work = UNIDLE_TRY(flags.work.Work());
  // A slip on the command line is refused at once. A broken settings file, which may not even be this user's, must not
  // fail a job that has waited in a queue.
  if (!flags.money.prices.empty()) {
    UNIDLE_TRY(flags.money.Prices());
  }
  const Status settings = ApplySettings(flags.money.Options(""));
  const Result<PriceList> prices = settings ? flags.money.Prices() : std::unexpected(settings.error());
  if (prices) {
    options.prices = *prices;
  } else {
    options.notes.Warn("settings_ignored", "the price settings could not be read, so prices are assumed",
                       prices.error().message);
  }
  UNIDLE_TRY(flags.data.Apply(options));
  node::Wrap(std::move(options));
}

}  // namespace

Subcommand RunJobCommand() {
  const auto flags = std::make_shared<RunFlags>();
  constexpr const char* kTracing = "Tracing (PyTorch)";
  std::vector<Option> options = {
      {"--report", &flags->report, "FILE", "The JSON report, kept up to date as the job runs (in ./unidle-runs)"},
      {"--html", &flags->html, "FILE", "Also keep a self-contained page"},
      {"--quiet", &flags->quiet, "", "Print no summary on standard error"},
      {"--no-hook", &flags->no_hook, "", "Stay out of Python: sample only the GPUs and the processes"},
      {"--trace", &flags->trace, "", "Also profile a few steps; CUPTI can leave the job 10 to 20% slower", kTracing},
      {"--probe", &flags->probe, "", "Profile a few steps, then end the job", kTracing},
      {"--probe-time", &flags->probe_time, "DURATION", "End it by then in any case (10m for PyTorch, else 30s)",
       kTracing},
      {"--trace-after", &flags->trace_after, "STEPS", "Of warm-up (10)", kTracing},
      {"--trace-steps", &flags->trace_steps, "STEPS", "To profile (5)", kTracing},
  };
  for (Option& option : flags->money.Options("Options")) {
    option.is_setting = false;
    options.push_back(std::move(option));
  }
  std::ranges::move(flags->saving.Options(), std::back_inserter(options));
  std::ranges::move(flags->data.Options(), std::back_inserter(options));
  std::ranges::move(flags->work.Options(), std::back_inserter(options));
  return {"run",
          "Run a command unchanged, and say what wastes its GPUs",
          "  unidle run -- python train.py\n"
          "  unidle run --probe --html run.html -- torchrun --nproc-per-node 2 train.py\n"
          "  srun unidle run --report run.json -- python train.py\n"
          "  srun unidle run --checkpoint-signal USR1 -- python train.py\n"
          "  unidle run --criu --checkpoint-dir /shared/images --checkpoint-every auto -- python train.py",
          options,
          [flags] { return RunCommand(*flags); },
          &flags->command};
}

}  // namespace unidle::cli
