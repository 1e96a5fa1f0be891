#include "report/plan_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"

namespace unidle::plan {
namespace {

using predict::Layout;
using predict::Range;
using predict::Reason;

template <typename Names, typename Enum>
std::string_view Named(const Names& names, Enum value) {
  return names[static_cast<std::size_t>(value)];
}

std::string Short(double count) {
  for (const auto& [unit, letter] :
       {std::pair(1e12, "T"), std::pair(1e9, "B"), std::pair(1e6, "M"), std::pair(1e3, "k")}) {
    if (count >= 0.9995 * unit) {
      return count < 1e15 ? fmt::format("{:.3g}{}", count / unit, letter) : fmt::format("{:.3g}", count);
    }
  }
  return fmt::format("{:.3g}", count);
}

std::string Time(double seconds) {
  return seconds >= 72 * 3600 ? FormatAmount(seconds / 86400) + " days" : FormatSeconds(seconds);
}

std::string Money(const PlanView& view, double amount) {
  if (amount >= 0.1 || amount == 0) {
    return FormatMoney(amount, view.currency);
  }
  return view.currency == "USD" ? fmt::format("${:#.2g}", amount) : fmt::format("{:#.2g} {}", amount, view.currency);
}

template <typename Format>
std::string Ranged(const Range& range, double times, Format format) {
  return fmt::format("{} ({} to {})", format(range.expected * times), format(range.low * times),
                     format(range.high * times));
}

std::string Ranged(double seconds, predict::Spread error) { return Ranged({error.low, 1, error.high}, seconds, Time); }

std::string Where(const Offer& offer) {
  std::vector<std::string> words{offer.provider, offer.instance, offer.partition, offer.region,
                                 offer.spot ? "spot" : ""};
  std::erase(words, "");
  return Join(words, " ");
}

std::string ShortLayout(const PlanView& view, const Option& option) {
  const Layout& layout = option.estimate.layout;
  std::vector<std::string> words;
  for (const auto& [name, size] : {std::pair("tp", layout.tp), std::pair("pp", layout.pp), std::pair("cp", layout.cp),
                                   std::pair("ep", layout.ep)}) {
    words.push_back(size > 1 ? fmt::format("{}{}", name, size) : "");
  }
  if (std::holds_alternative<predict::Training>(view.request.workload)) {
    words.push_back(layout.zero > 0 ? fmt::format("z{}", layout.zero) : "");
    words.push_back(fmt::format("b{}{}", layout.micro_batch, Named(std::array{"", "s", "r"}, layout.recompute)));
  } else if (option.estimate.served) {
    words.push_back(fmt::format("b{}", layout.micro_batch));
  }
  std::erase(words, "");
  return Join(words, " ");
}

std::string Memory(const Option& option) {
  const predict::Footprint& memory = option.estimate.memory;
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < memory.peaks.parts.size(); ++i) {
    const bool is_cache = option.estimate.served && static_cast<MemoryPart>(i) == MemoryPart::kBuffers;
    if (memory.peaks.parts[i] >= 0.005 * kGibibyte) {
      parts.push_back(fmt::format("{} {}", is_cache ? "requests" : kMemoryPartNames[i],
                                  FormatAmount(memory.peaks.parts[i] / kGibibyte)));
    }
  }
  if (const double unused = memory.peaks.reserved - memory.peaks.allocated; unused >= 0.005 * kGibibyte) {
    parts.push_back("reserved and unused " + FormatAmount(unused / kGibibyte));
  }
  parts.push_back("context " + FormatAmount(memory.context / kGibibyte));
  return fmt::format("{} of {} GiB: {}", Ranged(DeviceBytes(option), 1 / kGibibyte, FormatAmount),
                     FormatAmount(memory.capacity / kGibibyte), Join(parts, ", "));
}

std::string Speed(const PlanView& view, const Option& option) {
  const predict::StepTime& step = option.estimate.step;
  std::vector<std::string> parts{Ranged(step.Total(), option.estimate.time_error)};
  if (const auto tokens = PerSecond(option, TokensPerWork(view.request))) {
    parts.push_back(Short(*tokens) + " tokens/s");
  } else if (const auto samples = PerSecond(option, SamplesPerWork(view.request))) {
    parts.push_back(Short(*samples) + " samples/s");
  }
  if (const auto mfu = Mfu(option)) {
    parts.push_back("MFU " + FormatPercent(*mfu));
  }
  for (const auto& [name, seconds] :
       {std::pair("communication", step.communication), std::pair("pipeline bubble", step.bubble),
        std::pair("waiting for the host", step.host)}) {
    if (seconds >= 0.005 * step.Total()) {
      parts.push_back(fmt::format("{} {}", name, FormatPercent(seconds / step.Total())));
    }
  }
  return Join(parts, ", ");
}

void AddServing(const PlanView& view, const Option& option, std::vector<std::pair<std::string, std::string>>& facts) {
  const predict::Served& served = *option.estimate.served;
  const predict::ServingTime& time = served.time;
  const auto tokens = PerSecond(option, TokensPerWork(view.request));
  facts.emplace_back(
      "Batch", fmt::format("{} of the {} that memory allows, at {} each", option.estimate.layout.micro_batch,
                           FormatAmount(served.memory.LargestBatch()), FormatBytes(served.memory.cache_per_request)));
  facts.emplace_back(
      tokens ? "First" : "Answer",
      fmt::format("{} when busy, {} alone",
                  Ranged(time.first_token_s, tokens ? predict::kFirstTokenError : predict::kPerTokenError),
                  Time(time.first_token_alone_s)));
  if (tokens) {
    facts.emplace_back("Token",
                       fmt::format("{}, {} tokens/s, MBU {}", Ranged(time.per_token_s, predict::kPerTokenError),
                                   Short(*tokens), FormatPercent(time.bandwidth_share)));
  }
  facts.emplace_back("Loading", "about " + Time(time.load_s));
  if (served.fraction) {
    const auto& serving = std::get<predict::Serving>(view.request.workload);
    std::string text = fmt::format("{} of the GPU's memory holds a batch of {}", FormatPercent(*served.fraction),
                                   serving.batch.value_or(1));
    if (const auto& slice = served.slice) {
      text += fmt::format("; a MIG {} is enough for {}, at {} {}", slice->profile, slice->batch,
                          Time(tokens ? slice->time.per_token_s : slice->time.first_token_s),
                          tokens ? "a token" : "an answer");
    }
    facts.emplace_back("Sharing", text);
  }
}

}  // namespace

Basis BasisOf(const PlanView& view) {
  const predict::Request& request = view.request;
  const bool serves = std::holds_alternative<predict::Serving>(request.workload);
  if (request.work) {
    return {"the job", 1};
  }
  if (const auto tokens = TokensPerWork(request)) {
    return {serves ? "1M output tokens" : "1B tokens", (serves ? 1e6 : 1e9) / *tokens};
  }
  if (const auto samples = SamplesPerWork(request)) {
    return {serves ? "1M requests" : "1M samples", 1e6 / *samples};
  }
  return {"1,000 steps", 1e3 * std::get<predict::DryRun>(request.workload).recording.ranks};
}

std::optional<double> Mfu(const Option& option) {
  const predict::Estimate& estimate = option.estimate;
  if (!estimate.model_flops || !estimate.precision) {
    return std::nullopt;
  }
  return *estimate.model_flops / estimate.step.Total() / option.gpus / option.offer.gpu->PeakFlops(*estimate.precision);
}

std::optional<double> PerSecond(const Option& option, std::optional<double> per_work) {
  return per_work ? std::optional(*per_work / option.estimate.SecondsPerWork()) : std::nullopt;
}

Range DeviceBytes(const Option& option) {
  const predict::Footprint& memory = option.estimate.memory;
  const predict::Spread error = option.estimate.memory_error;
  // The allocator reserves no more than the card has.
  const double high = std::min(memory.peaks.reserved * error.high + memory.context,
                               option.estimate.has_margin ? memory.capacity : INFINITY);
  return {memory.peaks.reserved * error.low + memory.context, memory.Device(), high};
}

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
        fmt::format("{}, {}serving {} tokens in{}", serving->network.type, scope, FormatAmount(service.input_tokens),
                    service.output_tokens > 0 ? fmt::format(" and {} out", FormatAmount(service.output_tokens)) : "");
  } else {
    const Recording& recording = std::get<predict::DryRun>(request.workload).recording;
    scope += fmt::format("dry run of {}{}", Counted(static_cast<std::size_t>(recording.steps), "step"),
                         recording.samples_per_step
                             ? fmt::format(" of {} samples a GPU", FormatAmount(*recording.samples_per_step))
                             : "");
  }
  if (request.work && (TokensPerWork(request) || SamplesPerWork(request))) {
    scope += TokensPerWork(request) ? ", " + Short(*request.work * *TokensPerWork(request)) + " tokens"
                                    : ", " + Short(*request.work * *SamplesPerWork(request)) + " samples";
  }
  return scope;
}

std::string Hardware(const Option& option) { return fmt::format("{} x {}", option.gpus, option.offer.gpu->name); }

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

std::string LayoutFlags(const PlanView& view, const Option& option) {
  const Layout& layout = option.estimate.layout;
  if (std::holds_alternative<predict::DryRun>(view.request.workload)) {
    return "";
  }
  std::string flags = fmt::format("--tp {} --pp {}", layout.tp, layout.pp);
  if (option.estimate.served) {
    return flags + fmt::format(" --batch {}", layout.micro_batch);
  }
  for (const auto& [name, size] :
       {std::pair("cp", layout.cp), std::pair("ep", layout.ep), std::pair("interleave", layout.interleave)}) {
    flags += size > 1 ? fmt::format(" --{} {}", name, size) : "";
  }
  if (std::ranges::min(layout.stages) != std::ranges::max(layout.stages)) {
    std::vector<std::string> sizes;
    std::ranges::transform(layout.stages, std::back_inserter(sizes), [](int size) { return std::to_string(size); });
    flags += " --stages " + Join(sizes, ",");
  }
  return flags + fmt::format("{} --zero {} --micro-batch {} --accumulation {} --recompute {} --precision {}",
                             layout.sequence_parallel ? " --sequence-parallel" : "", layout.zero, layout.micro_batch,
                             layout.accumulation, Named(predict::kRecomputeNames, layout.recompute),
                             NameOf(*option.estimate.precision));
}

std::vector<std::pair<std::string, std::string>> Facts(const PlanView& view, const Option& option) {
  const Basis basis = BasisOf(view);
  std::vector<std::pair<std::string, std::string>> facts;
  facts.emplace_back("Offer", fmt::format("{}, {}, {} an hour", Where(option.offer),
                                          Counted(static_cast<std::size_t>(option.nodes), "node"),
                                          Money(view, option.price_per_hour)));
  if (const std::string flags = LayoutFlags(view, option); !flags.empty()) {
    facts.emplace_back("Layout", flags);
  }
  facts.emplace_back("Memory", Memory(option));
  if (option.estimate.served) {
    AddServing(view, option, facts);
  } else {
    facts.emplace_back("Step", Speed(view, option));
  }
  if (!option.estimate.served || view.request.work) {
    facts.emplace_back("Time", Ranged(option.seconds, basis.times, Time));
  }
  facts.emplace_back("Cost",
                     Ranged(option.cost, basis.times, [&](double amount) { return Money(view, amount); }) +
                         (option.egress_cost > 0 ? ", with " + Money(view, option.egress_cost) + " of egress" : ""));
  if (const auto& spot = option.spot) {
    facts.emplace_back("Spot", option.estimate.served
                                   ? fmt::format("restarts add {}", FormatPercent(spot->slowdown - 1))
                                   : fmt::format("save a checkpoint every {}; those and lost work add {}",
                                                 Time(spot->interval_s), FormatPercent(spot->slowdown - 1)));
  }
  return facts;
}

text::Lines Headings(const PlanView& view) {
  const bool serves = std::holds_alternative<predict::Serving>(view.request.workload);
  return {"option", "offer", "layout", "GiB", serves ? (TokensPerWork(view.request) ? "token" : "answer") : "time",
          "cost"};
}

text::Lines Cells(const PlanView& view, std::size_t index) {
  const Option& option = view.plan.options[index];
  const double times = BasisOf(view).times;
  const auto& served = option.estimate.served;
  const double seconds = !served
                             ? option.seconds.expected * times
                             : (TokensPerWork(view.request) ? served->time.per_token_s : served->time.first_token_s);
  return {fmt::format("{:>2}{} {}", index + 1, option.on_frontier ? "*" : " ", Hardware(option)),
          option.offer.provider == kIndicative
              ? ""
              : Shorten(option.offer.provider, 10) + (option.offer.spot ? " spot" : ""),
          ShortLayout(view, option),
          FormatAmount(option.estimate.memory.Device() / kGibibyte) + (option.estimate.has_margin ? "" : "!"),
          Time(seconds),
          Money(view, option.cost.expected * times)};
}

std::string Key(const PlanView& view) {
  std::string key = "Estimates for " + BasisOf(view).name + ". * Nothing else is both cheaper and faster.";
  if (!std::ranges::all_of(view.plan.options, [](const Option& option) { return option.estimate.has_margin; })) {
    key += " ! Too near the card's limit to be sure.";
  }
  if (std::holds_alternative<predict::Training>(view.request.workload)) {
    key += " z: ZeRO stage. b: micro-batch, with s or r for selective or full recomputation.";
  }
  return key;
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
    assumed.push_back({"small_host", fmt::format("The host has only {} for the job, so the weights must be loaded and saved a part at a time.", FormatBytes(best.host_bytes_per_node))});
  }
  if (best.egress_assumed) {
    assumed.push_back({"egress_price", "Egress costs 0.09 a GB, as at the large clouds (--egress-price)."});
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
