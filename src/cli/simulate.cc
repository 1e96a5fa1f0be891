#include <algorithm>
#include <iostream>
#include <memory>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/scenario_flags.h"
#include "cli/sources.h"
#include "cli/values.h"
#include "report/simulation_report.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

struct SimulateFlags {
  SourceFlags sources;
  SiteFlags site;
  ScenarioFlags scenarios;
  std::string runs;
  std::string html;
  bool json = false;
  bool anonymize = false;
};

Result<SimulationOptions> OptionsFrom(const SimulateFlags& flags) {
  SimulationOptions options{.keep_last_history = !flags.runs.empty(), .anonymize = flags.anonymize};
  options.prices = UNIDLE_TRY(flags.site.money.Prices());
  options.capacity = UNIDLE_TRY(flags.site.Capacity());
  if (flags.anonymize && !flags.runs.empty()) {
    return InputError("--runs names every job, so it cannot go with --anonymize");
  }
  UNIDLE_TRY(flags.scenarios.Apply(!flags.runs.empty(), options));
  return options;
}

Status RunCommand(const SimulateFlags& flags) {
  SimulationOptions options = UNIDLE_TRY(OptionsFrom(flags));
  UNIDLE_TRY(CheckPageTarget(flags.html));
  UNIDLE_TRY(CheckTableTarget("--runs", flags.runs, "id,node,gpus,start,end"));
  Collected collected = UNIDLE_TRY(Collect(flags.sources));
  options.from = collected.from;
  options.to = collected.to;
  Progress progress;
  const Simulation simulation = UNIDLE_TRY(Simulate(std::move(collected.records), options, progress));
  progress.Clear();
  std::cerr << TerminalWarnings(simulation.notes);
  if (const auto& history = simulation.verdicts.back().history) {
    UNIDLE_TRY(WriteWholeFile(flags.runs, RunsCsv(*history)));
  }
  if (!flags.html.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.html, HtmlReport(simulation)));
  }
  return Print(flags.json ? JsonReport(simulation) : TerminalReport(simulation, WantsColour()));
}

}  // namespace

Subcommand SimulateCommand() {
  const auto flags = std::make_shared<SimulateFlags>();
  std::vector<Option> options = flags->sources.Options();
  std::ranges::copy(flags->site.Options(), std::back_inserter(options));
  std::ranges::copy(flags->scenarios.Options(), std::back_inserter(options));
  options.insert(options.end(), {
                                    {"--runs", &flags->runs, "FILE",
                                     "Write the last scenario's schedule: id,node,gpus,start,end", "Output"},
                                    {"--anonymize", &flags->anonymize, "", "Leave out the names of jobs", "Output"},
                                    {"--json", &flags->json, "", "Print JSON", "Output"},
                                    {"--html", &flags->html, "FILE", "Also write a self-contained page", "Output"},
                                });
  return {"simulate", "Replay a cluster's history to see what a change would give back",
          "  unidle simulate exports/ --html what-if.html\n"
          "  unidle simulate jobs.csv --nodes 90x8 --policy fifo,unidle --checkpoint-cost 2m\n"
          "  unidle simulate jobs.csv --size-for-delay 30m\n"
          "  unidle simulate --slurm --scenario plans.yaml",
          std::move(options), [flags] { return RunCommand(*flags); }};
}

}  // namespace unidle::cli
