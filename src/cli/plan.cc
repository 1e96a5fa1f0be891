#include "predict/plan.h"

#include <fmt/core.h>

#include <iostream>
#include <memory>

#include "base/input_limits.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/plan_market.h"
#include "cli/plan_workload.h"
#include "formats/plan/readers.h"
#include "report/plan_report.h"
#include "report/terminal.h"

namespace unidle::cli {
namespace {

constexpr int kMostGpusToServe = 16;

struct PlanFlags {
  WorkloadFlags workload;
  MarketFlags market;
  std::string calibrate;
  std::string save;
  std::string html;
  bool json = false;
  bool details = false;
  bool list_gpus = false;
};

// A slip such as `--save config.json` must not cost the user a file.
Status CheckSaveTarget(const std::string& path) {
  std::error_code ignored;
  if (!path.empty() && std::filesystem::is_regular_file(path, ignored) &&
      std::filesystem::file_size(path, ignored) > 0 &&
      !ReadWholeFile(path, limits::kMarkupBytes).value_or("").contains(R"("kind": "plan")")) {
    return InputError("--save: " + path + " is there and is not a plan; remove it, or choose another name");
  }
  return {};
}

void LimitCount(const PlanFlags& flags, PlanView& view) {
  predict::Request& request = view.request;
  const bool is_free = !request.gpus && flags.market.max_gpus.empty();
  if (flags.workload.serve && is_free) {
    request.most_gpus = kMostGpusToServe;
  }
  if (const auto* dry_run = std::get_if<predict::DryRun>(&request.workload)) {
    if (is_free) {
      request.gpus = dry_run->recording.ranks;
    } else if (request.gpus != dry_run->recording.ranks) {
      view.assumed.push_back({"added_ranks",
                              "On another number of GPUs, each runs the recorded batch under DDP. That changes the "
                              "global batch, and the script must support it."});
    }
    view.allocator = view.allocator.empty() ? dry_run->recording.allocator : view.allocator;
  }
}

Status RunCommand(PlanFlags& flags) {
  const std::vector<GpuModel> table = UNIDLE_TRY(flags.market.Table());
  if (flags.list_gpus) {
    return Print(flags.json ? JsonReport(table) : TerminalReport(table));
  }
  UNIDLE_TRY(CheckPageTarget(flags.html));
  UNIDLE_TRY(CheckSaveTarget(flags.save));
  const std::string& currency = flags.market.money.currency;
  PlanView view{.model = flags.workload.model,
                .command = flags.workload.command,
                .allocator = flags.workload.allocator,
                .currency = currency.empty() ? "USD" : currency};
  const Status market = flags.market.Describe(table, view.request, view.notes);
  std::cerr << TerminalWarnings(view.notes);
  UNIDLE_TRY(market);
  const auto measured =
      flags.calibrate.empty() ? std::nullopt : std::optional(UNIDLE_TRY(ReadMeasuredRun(flags.calibrate)));
  UNIDLE_TRY(flags.workload.Describe(view.request, view.assumed));
  LimitCount(flags, view);
  if (measured) {
    const GpuModel* gpu = UNIDLE_TRY(NamedGpu("--calibrate: the run's GPU", measured->gpu, table));
    view.request.calibration = UNIDLE_TRY(predict::Calibrate(view.request, *measured, *gpu));
  }
  view.plan = predict::Search(view.request);
  if (view.plan.options.empty() || !view.plan.options[0].estimate.memory.fits) {
    view.plan.remedies = predict::FindRemedies(view.request);
  }
  if (!flags.save.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.save, JsonReport(view)));
  }
  if (!flags.html.empty()) {
    UNIDLE_TRY(WriteWholeFile(flags.html, HtmlReport(view)));
  }
  return Print(flags.json ? JsonReport(view) : TerminalReport(view, flags.details, WantsColour()));
}

}  // namespace

Subcommand PlanCommand() {
  const auto flags = std::make_shared<PlanFlags>();
  std::vector<Option> options = flags->workload.Options();
  std::ranges::move(flags->market.Options(), std::back_inserter(options));
  options.insert(
      options.end(),
      {{"--calibrate", &flags->calibrate, "REPORT", "A report of unidle run on this job, on any GPU", "Choice"},
       {"--save", &flags->save, "FILE", "Also write the plan, for unidle submit", "Output"},
       {"--details", &flags->details, "", "Every option, and every GPU that lost", "Output"},
       {"--json", &flags->json, "", "Print JSON", "Output"},
       {"--html", &flags->html, "FILE", "Also write a self-contained page with the frontier", "Output"},
       {"--list-gpus", &flags->list_gpus, "", "Print the GPU table, with its sources", "Output"}});
  return {"plan",
          "Predict a job's memory, time and cost without a GPU, and choose the hardware",
          "  unidle plan Qwen/Qwen3-8B --method lora --tokens 200M --deadline 6h\n"
          "  unidle plan config.json --tokens 100B --offers nebius.csv --region eu --save plan.json\n"
          "  unidle plan config.json --serve --batch 32 --tpot 30ms\n"
          "  unidle plan --epochs 10 -- python train.py --batch-size 64",
          options,
          [flags] { return RunCommand(*flags); },
          &flags->workload.command,
          true};
}

}  // namespace unidle::cli
