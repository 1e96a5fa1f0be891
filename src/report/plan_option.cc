#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/plan_parts.h"

// The words about one option.
namespace unidle::plan {
namespace {

using predict::Layout;
using predict::Range;

template <typename Format>
std::string Ranged(const Range& range, double times, Format format) {
  const std::string low = format(range.low * times);
  const std::string high = format(range.high * times);
  return format(range.expected * times) + (low == high ? "" : fmt::format(" ({} to {})", low, high));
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

std::string Hardware(const Option& option) { return fmt::format("{} x {}", option.gpus, option.offer.gpu->name); }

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
  facts.emplace_back(
      "Cost", Ranged(option.cost, basis.times, [&](double amount) { return Money(view, amount); }) +
                  (option.egress_cost >= 0.005 ? ", with " + Money(view, option.egress_cost) + " of egress" : ""));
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

std::string Key(const PlanView& view, const std::vector<std::size_t>& shown) {
  std::string key = "Estimates for " + BasisOf(view).name + ". * Nothing else is both cheaper and faster.";
  if (!std::ranges::all_of(shown, [&](std::size_t i) { return view.plan.options[i].estimate.has_margin; })) {
    key += " ! Too near the card's limit to be sure.";
  }
  if (std::holds_alternative<predict::Training>(view.request.workload)) {
    key += " z: ZeRO stage. b: micro-batch, with s or r for selective or full recomputation.";
  }
  if (shown.size() < view.plan.options.size()) {
    key += fmt::format(" --details lists all {} options.", view.plan.options.size());
  }
  return key;
}

}  // namespace unidle::plan
