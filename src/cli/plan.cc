#include <fmt/core.h>

#include <iostream>
#include <memory>

#include "base/escape.h"
#include "base/file.h"
#include "base/input_limits.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/planning.h"
#include "report/plan_report.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

struct PlanFlags {
  WorkloadFlags workload;
  MarketFlags market;
  std::string calibrate;
  std::string report;
  std::string html;
  bool json = false;
  bool details = false;
  bool list_gpus = false;
};

// A slip such as `--report config.json` must not cost the user a file.
Status CheckReportTarget(const std::string& path) {
  std::error_code ignored;
  if (!path.empty() && std::filesystem::is_regular_file(path, ignored) &&
      std::filesystem::file_size(path, ignored) > 0 &&
      !ReadWholeFile(path, limits::kMarkupBytes).value_or("").contains(R"("kind": "plan")")) {
    return InputError("--report: " + path + " is there and is not a plan; remove it, or choose another name");
  }
  return {};
}

std::string NextStep(const PlanView& view, const std::string& report) {
  if (view.plan.options.empty() || !view.plan.options[0].estimate.memory.fits) {
    return "";
  }
  const bool is_rented =
      !view.plan.options[0].offer.instance.empty() && view.plan.options[0].offer.provider != kOwnCluster;
  const bool needs_limit = !view.request.work && !view.plan.options[0].estimate.served;
  return fmt::format(
      "\nTo run it{}\n  unidle submit {} --target {}{}{}\n", report.empty() ? ", add --report plan.json, and then" : "",
      report.empty() ? "plan.json" : ForShell(report), is_rented ? "skypilot" : "slurm",
      needs_limit && !is_rented ? " --time-limit DURATION" : "", view.command.empty() ? " -- COMMAND" : "");
}

Status RunCommand(PlanFlags& flags) {
  const std::vector<GpuModel> table = UNIDLE_TRY(flags.market.Table());
  if (flags.list_gpus) {
    return Print(flags.json ? JsonReport(table) : TerminalReport(table));
  }
  UNIDLE_TRY(CheckPageTarget(flags.html));
  UNIDLE_TRY(CheckReportTarget(flags.report));
  const auto warn = [](const Notes& notes) { std::cerr << TerminalWarnings(notes); };
  const PlanView view = UNIDLE_TRY(MakePlan(flags.workload, flags.market, table, flags.calibrate, warn));
  if (!flags.report.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.report, JsonReport(view)));
  }
  if (!flags.html.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.html, HtmlReport(view)));
  }
  return Print(flags.json ? JsonReport(view)
                          : TerminalReport(view, flags.details, WantsColour()) + NextStep(view, flags.report));
}

}  // namespace

Subcommand PlanCommand() {
  const auto flags = std::make_shared<PlanFlags>();
  std::vector<Option> options = flags->workload.Options();
  std::ranges::move(flags->market.Options(), std::back_inserter(options));
  options.insert(
      options.end(),
      {{"--calibrate", &flags->calibrate, "REPORT", "A report of unidle run on this job, on any GPU", "Choice"},
       Formerly("--save", {"--report", &flags->report, "FILE", "Also write the JSON, for unidle submit", "Output"}),
       {"--details", &flags->details, "", "Every option, and every GPU that lost", "Output"},
       {"--json", &flags->json, "", "Print JSON", "Output"},
       {"--html", &flags->html, "FILE", "Also write a self-contained page with the frontier", "Output"},
       {"--list-gpus", &flags->list_gpus, "", "Print the GPU table, with its sources", "Output"}});
  return {"plan",
          "Predict a job's memory, time and cost, and choose its hardware",
          "  unidle plan Qwen/Qwen3-8B --method lora --tokens 200M --deadline 6h\n"
          "  unidle plan config.json --tokens 100B --offers nebius.csv --region eu --spot --report plan.json\n"
          "  unidle plan config.json --serve --batch 32 --tpot 30ms\n"
          "  unidle plan --epochs 10 -- python train.py --batch-size 64",
          options,
          [flags] { return RunCommand(*flags); },
          &flags->workload.command,
          true};
}

}  // namespace unidle::cli
