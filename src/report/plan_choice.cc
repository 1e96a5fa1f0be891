#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/plural.h"
#include "base/text.h"
#include "report/command_line.h"
#include "report/plan_parts.h"

// The words about the whole plan: what was asked, what won, and why the rest lost.
namespace unidle::plan {

using predict::Reason;

std::string Scope(const PlanView& view) {
  const predict::Request& request = view.request;
  std::string scope = Short(ParametersOf(request)) + " parameters, ";
  if (const auto* training = std::get_if<predict::Training>(&request.workload)) {
    const predict::Recipe& recipe = training->recipe;
    scope = fmt::format("{}, {}{} in {}", training->network.type, scope,
                        Named(std::array{"full training", "LoRA", "QLoRA"}, recipe.method), recipe.framework.name);
  } else if (const auto* serving = std::get_if<predict::Serving>(&request.workload)) {
    const predict::Service& service = serving->service;
    scope =
        fmt::format("{}, {}serving {} in{}", serving->network.type, scope, Plural(service.input_tokens, "token"),
                    service.output_tokens > 0 ? fmt::format(" and {} out", FormatAmount(service.output_tokens)) : "");
  } else {
    const Recording& recording = std::get<predict::DryRun>(request.workload).recording;
    scope += fmt::format(
        "dry run of {}{}", Counted(static_cast<std::size_t>(recording.steps), "step"),
        recording.samples_per_step ? fmt::format(" of {} a GPU", Plural(*recording.samples_per_step, "sample")) : "");
  }
  if (request.work && (TokensPerWork(request) || SamplesPerWork(request))) {
    const std::string amount =
        Short(*request.work * TokensPerWork(request).value_or(SamplesPerWork(request).value_or(0)));
    scope += fmt::format(", {} {}{}", amount, TokensPerWork(request) ? "token" : "sample", amount == "1" ? "" : "s");
  }
  return scope;
}

std::string Headline(const PlanView& view) {
  if (view.plan.options.empty()) {
    return "Nothing fits within these limits";
  }
  const Option& best = view.plan.options[0];
  if (!best.estimate.memory.fits) {
    return fmt::format("Does not fit on {}: it needs {}", Hardware(best), FormatBytes(best.estimate.memory.Device()));
  }
  const Basis basis = BasisOf(view);
  const char* label =
      !best.estimate.has_margin ? "Tight" : (view.request.goal == predict::Goal::kCost ? "Cheapest" : "Fastest");
  const std::string time =
      best.estimate.served && !view.request.work ? "" : Time(best.seconds.expected * basis.times) + " and ";
  return fmt::format("{}: {}, about {}{} for {}",
                     view.request.offers.size() == 1 && view.request.gpus && best.estimate.has_margin ? "Fits" : label,
                     Hardware(best), time, Money(view, best.cost.expected * basis.times), basis.name);
}

std::string WhyItLost(const PlanView& view, const predict::Loser& loser) {
  const predict::Refusal& refusal = loser.refusal;
  const std::string on = Counted(static_cast<std::size_t>(refusal.gpus), "GPU");
  const auto needs = [&] {
    return fmt::format("{} of its {} on {}", FormatBytes(refusal.amount), FormatBytes(loser.gpu->UsableBytes()), on);
  };
  switch (refusal.reason) {
    case Reason::kRegion:
      return "no offer is known to be in " + Join(view.request.places.words(), " or ");
    case Reason::kCount:
      return "no offer has that number of GPUs";
    case Reason::kPrecision:
      return "it cannot compute in " + refusal.detail;
    case Reason::kLayout:
      return refusal.detail;
    case Reason::kMemory:
      return "it needs at least " + needs();
    case Reason::kLatency:
      return fmt::format("at best it takes {:.1f} times the limit, on {}", refusal.amount, on);
    case Reason::kDeadline:
      return fmt::format("it could take {} on {}, past the deadline", Time(refusal.amount), on);
    case Reason::kBudget:
      return fmt::format("it could cost {} on {}, over the budget", Money(view, refusal.amount), on);
    case Reason::kTight:
      return "it is too tight, with " + needs();
    case Reason::kBeaten:
      break;
  }
  return fmt::format("it {} {:.2f} times as {}, on {}", view.request.goal == predict::Goal::kCost ? "costs" : "takes",
                     refusal.amount, view.request.goal == predict::Goal::kCost ? "much" : "long", on);
}

std::string RemedyText(const PlanView& view, const predict::Remedy& remedy) {
  const Option& option = remedy.option;
  const std::string total =
      view.request.work ? fmt::format(", {} and {}", Time(option.seconds.expected), Money(view, option.cost.expected))
                        : "";
  return fmt::format("{}: {}, {}{}{}", remedy.flags, Hardware(option), FormatBytes(option.estimate.memory.Device()),
                     option.estimate.has_margin ? "" : " (tight)", total);
}

// A remedy names each flag that it changes or drops, and begins with the one that it sets.
std::string RemedyCommand(const PlanView& view, const predict::Remedy& remedy) {
  std::string named = remedy.flags;
  std::erase(named, ',');
  const std::vector<std::string_view> parts = SplitWords(named);
  std::vector<std::string> words = view.asked;
  std::erase_if(words, [&](const std::string& word) {
    return word.starts_with("--") && std::ranges::count(parts, Cut(word, '=').first) > 0;
  });
  if (named.starts_with("--")) {
    words.insert(words.end(), parts.begin(), parts.begin() + 2);
  }
  std::string line = "unidle plan " + FlagsForShell(words) + (view.command.empty() ? "" : " --");
  for (const std::string& word : view.command) {
    line += " " + ForShell(word);
  }
  return line;
}

std::vector<Assumption> Assumptions(const PlanView& view) {
  std::vector<Assumption> assumed = view.assumed;
  if (const auto& calibration = view.request.calibration) {
    assumed.push_back(
        {"calibrated",
         fmt::format(
             "As in the run on {} x {}, steps take {:.2f} times the prediction{}.{}", calibration->run.gpus,
             calibration->run.gpu, calibration->time,
             calibration->run.allocated_bytes ? fmt::format(" and tensors {:.2f} times", calibration->memory) : "",
             calibration->least_s_per_work > 0
                 ? " That run waited for data or saves, so no GPU is taken to be fed faster."
                 : "")});
  }
  if (view.plan.options.empty()) {
    const auto unplaced = [](const Offer& offer) { return offer.country.empty(); };
    if (!view.request.places.words().empty() && std::ranges::any_of(view.request.offers, unplaced)) {
      assumed.push_back({"unknown_location",
                         "Offers of unknown location are excluded, as the indicative prices and --cluster are. Give a "
                         "catalog, or a price list with a country column."});
    }
    return assumed;
  }
  const Option& best = view.plan.options[0];
  if (best.offer.price_assumed) {
    assumed.push_back({"indicative_prices", "Prices are round figures near on-demand rates (--price, --offers)."});
  }
  if (best.host_is_small) {
    assumed.push_back(
        {"small_host",
         fmt::format("The host has only {} for the job, so the weights must be loaded and saved a part at a time.",
                     FormatBytes(best.host_bytes_per_node))});
  }
  if (best.egress_assumed) {
    assumed.push_back({"egress_price", "Egress costs " + FormatMoney(0.09, view.currency) +
                                           " a GB, as at the large clouds (--egress-price)."});
  }
  if (best.nodes > 1 && !view.request.network_gbit_per_s && !best.offer.network_gbit_per_s) {
    const double gigabits = predict::UsualNetworkBytesPerSecond(*best.offer.gpu, best.offer.gpus_per_node) *
                            best.offer.gpus_per_node * 8 / 1e9;
    assumed.push_back(
        {"network", fmt::format("Each node has a healthy network of {} Gb/s (--network).", FormatAmount(gigabits))});
  }
  if (best.estimate.time_error.high == predict::kOverheadBoundStepError.high) {
    assumed.push_back({"overhead_bound",
                       "Much of a step is communication or launching. Such runs vary widely between sites, and some "
                       "took far longer than this range."});
  }
  if (best.spot) {
    assumed.push_back(
        {"spot_lifetime", fmt::format("A spot node lasts {} on average (--spot-lifetime), a restart takes 10 min, and "
                                      "the job saves and resumes by itself at 1 GB/s a node.",
                                      Time(view.request.spot_lifetime_s))});
  }
  return assumed;
}

}  // namespace unidle::plan
