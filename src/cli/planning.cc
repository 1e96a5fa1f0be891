#include "cli/planning.h"

#include "formats/plan/readers.h"
#include "predict/plan.h"

namespace unidle::cli {
namespace {

constexpr int kMostGpusToServe = 16;

void LimitCount(const WorkloadFlags& workload, const MarketFlags& market, PlanView& view) {
  predict::Request& request = view.request;
  const bool is_free = !request.gpus && market.max_gpus.empty();
  if (workload.serve && is_free) {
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

std::vector<std::string> Asked(WorkloadFlags workload, MarketFlags market, const std::string& calibrate) {
  workload.model = workload.config.empty() ? workload.model : "config.json";
  std::vector<std::string> words = GivenWords(workload.Options());
  std::ranges::move(GivenWords(market.Options()), std::back_inserter(words));
  if (!calibrate.empty()) {
    words.push_back("--calibrate=" + calibrate);
  }
  return words;
}

}  // namespace

Result<PlanView> MakePlan(WorkloadFlags& workload, const MarketFlags& market, std::span<const GpuModel> table,
                          const std::string& calibrate, const std::function<void(const Notes&)>& warn) {
  const std::string& currency = market.money.currency;
  PlanView view{.model = workload.model,
                .command = workload.command,
                .asked = Asked(workload, market, calibrate),
                .allocator = workload.allocator,
                .currency = currency.empty() ? "USD" : currency};
  const Status described = market.Describe(table, view.request, view.notes);
  warn(view.notes);
  UNIDLE_TRY(described);
  const auto measured = calibrate.empty() ? std::nullopt : std::optional(UNIDLE_TRY(ReadMeasuredRun(calibrate)));
  UNIDLE_TRY(workload.Describe(view.request, view.assumed));
  LimitCount(workload, market, view);
  if (measured) {
    const GpuModel* gpu = UNIDLE_TRY(NamedGpu("--calibrate: the run's GPU", measured->gpu, table));
    view.request.calibration = UNIDLE_TRY(predict::Calibrate(view.request, *measured, *gpu));
  }
  view.plan = predict::Search(view.request);
  if (view.plan.options.empty() || !view.plan.options[0].estimate.memory.fits) {
    view.plan.remedies = predict::FindRemedies(view.request);
  }
  return view;
}

}  // namespace unidle::cli
