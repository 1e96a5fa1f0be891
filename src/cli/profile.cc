#include <iostream>
#include <memory>

#include "advice/traces.h"
#include "base/amounts.h"
#include "base/escape.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "cli/work_flags.h"
#include "formats/job/readers.h"
#include "report/change_report.h"
#include "report/profile_report.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

using Conditions = std::vector<profile::Condition>;
using Verdicts = std::vector<profile::Verdict>;

struct ProfileFlags {
  std::vector<std::string> paths;
  std::vector<std::string> fail_if;
  std::string batch;
  std::string html;
  WorkFlags work;
  PriceFlags money;
  bool compare = false;
  bool json = false;
  bool details = false;
};

Result<profile::JobProfile> Read(const std::vector<std::string>& paths, const profile::StatedWork& work) {
  Progress progress;
  progress.Show("Reading " + (paths.size() == 1 ? paths[0] : Counted(paths.size(), "path")));
  return ProfileTraces(paths, work);
}

// The reports are written whether or not the gate holds.
Status Finish(const ProfileFlags& flags, const std::function<std::string()>& page, const std::string& output,
              const Verdicts& verdicts) {
  if (!flags.html.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.html, page()));
  }
  UNIDLE_TRY(Print(output));
  std::vector<std::string> failures;
  for (const profile::Verdict& verdict : verdicts) {
    if (verdict.failed) {
      failures.push_back("--fail-if " + verdict.condition + ": " + verdict.reason);
    }
  }
  return failures.empty() ? Status() : std::unexpected(Error{ErrorKind::kGate, Join(failures, "; ")});
}

Status CompareRuns(const ProfileFlags& flags, const profile::StatedWork& work, const Conditions& conditions) {
  if (flags.paths.size() < 2) {
    return InputError("--compare needs two or more runs, each a trace, a folder or a saved report");
  }
  if (!IsOneOf(flags.batch, {"", "per-gpu", "global"})) {
    return InputError("--fixed-batch " + Quoted(flags.batch) + ": choose per-gpu or global");
  }
  std::vector<JobSummary> runs;
  Notes notes;
  for (const std::string& path : flags.paths) {
    if (std::optional<JobSummary> saved = UNIDLE_TRY(ReadSavedReport(path))) {
      runs.push_back(std::move(*saved));
    } else {
      profile::JobProfile job = UNIDLE_TRY(Read({path}, work));
      notes.Merge(job.notes);
      runs.push_back(std::move(job.summary));
    }
  }
  const auto batch = flags.batch.empty()
                         ? std::nullopt
                         : std::optional(flags.batch == "global" ? profile::Batch::kGlobal : profile::Batch::kPerGpu);
  const profile::Comparison comparison = profile::Compare(std::move(runs), batch);
  const Verdicts verdicts = profile::Judge(conditions, comparison.runs.back(), &comparison.runs.front());
  std::cerr << TerminalWarnings(notes);
  return Finish(
      flags, [&] { return HtmlReport(comparison, notes); },
      flags.json ? JsonReport(comparison, verdicts, notes) : TerminalReport(comparison, WantsColour()), verdicts);
}

Status RunCommand(const ProfileFlags& flags) {
  if (flags.paths.empty()) {
    return InputError("name a trace or a folder of them; to record one, use 'unidle run --trace -- COMMAND'");
  }
  const profile::StatedWork work = UNIDLE_TRY(flags.work.Work());
  const PriceList prices = UNIDLE_TRY(flags.money.Prices());
  const Conditions conditions = UNIDLE_TRY(profile::ParseConditions(flags.fail_if, flags.compare));
  UNIDLE_TRY(CheckPageTarget(flags.html));
  if (flags.compare) {
    return CompareRuns(flags, work, conditions);
  }
  if (!flags.batch.empty()) {
    return InputError("--fixed-batch goes with --compare");
  }
  if (const std::optional<JobSummary> saved = UNIDLE_TRY(ReadSavedReport(flags.paths[0]))) {
    if (flags.paths.size() > 1) {
      return InputError(flags.paths[0] + " is a saved report; give it alone, or with --compare");
    }
    const Verdicts verdicts = profile::Judge(conditions, *saved, nullptr);
    return Finish(
        flags, [&] { return HtmlReport(*saved); },
        flags.json ? JsonReport(*saved, verdicts) : TerminalReport(*saved, WantsColour()), verdicts);
  }
  const profile::JobProfile job = UNIDLE_TRY(Read(flags.paths, work));
  const ProfileView view{job, job::CostOf(prices, work.gpu.empty() ? job.gpu_model : work.gpu, job.gpus.value_or(0))};
  const Verdicts verdicts = profile::Judge(conditions, job.summary, nullptr);
  std::cerr << TerminalWarnings(job.notes);
  return Finish(
      flags, [&] { return HtmlReport(view); },
      flags.json ? JsonReport(view, verdicts) : TerminalReport(view, WantsColour(), flags.details), verdicts);
}

}  // namespace

Subcommand ProfileCommand() {
  const auto flags = std::make_shared<ProfileFlags>();
  std::vector<Option> options = {
      {"traces", &flags->paths, "TRACE|FOLDER",
       "PyTorch JSON or Nsight Systems SQLite, gzipped or not, or a report that unidle saved"},
      {"--compare", &flags->compare, "", "Take each argument as a run of its own, and show what changed"},
      Formerly("--batch", {"--fixed-batch", &flags->batch, "per-gpu|global",
                           "With --compare: which batch stays fixed as GPUs are added (inferred)"}),
      {"--fail-if", &flags->fail_if, "CONDITION",
       "Exit 3 on a finding's id, 'any', 'idle_percent>30' or 'step_ms>+5%'"},
      {"--details", &flags->details, "", "Show every cause and rank, and more kernels", "Output"},
      {"--json", &flags->json, "", "Print JSON", "Output"},
      {"--html", &flags->html, "FILE", "Also write a self-contained page, with a step's timeline", "Output"},
  };
  std::ranges::move(flags->money.Options("Output"), std::back_inserter(options));
  std::ranges::move(flags->work.Options(), std::back_inserter(options));
  return {"profile", "Say from traces where a step's time goes, and what to change",
          "  unidle profile trace.json.gz\n"
          "  unidle profile traces/ --html profile.html --parameters 7B --tokens-per-step 512k\n"
          "  unidle profile --compare before/ after/ --fail-if 'step_ms>+5%'\n"
          "  unidle profile --compare 1gpu/ 2gpus/ 4gpus/",
          options, [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
