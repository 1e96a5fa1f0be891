#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "placement/mig.h"
#include "predict/estimate.h"

namespace unidle::predict {
namespace {

constexpr int kLargestUsualBatch = 256;
constexpr double kUsualPerTokenS = 0.05;  // Where no limit is given, batches grow only while tokens come this fast.

bool Meets(const Serving& serving, const ServingTime& time) {
  return time.first_token_s <= serving.first_token_s.value_or(INFINITY) &&
         time.per_token_s <= serving.per_token_s.value_or(INFINITY);
}

// The given batch, else the largest that is fast enough, else 1.
int ChooseBatch(const Serving& serving, Layout layout, const Machine& machine, double room) {
  if (serving.batch) {
    return *serving.batch;
  }
  int low = 1;
  for (int high = static_cast<int>(std::min<double>(room, kLargestUsualBatch)); low < high;) {
    layout.micro_batch = (low + high + 1) / 2;
    const ServingTime time = TimeServer(serving.network, serving.service, layout, machine, {});
    if (Meets(serving, time) && (serving.per_token_s || time.per_token_s <= kUsualPerTokenS)) {
      low = layout.micro_batch;
    } else {
      high = layout.micro_batch - 1;
    }
  }
  return low;
}

std::optional<Slice> SmallestSlice(const Serving& serving, const GpuModel& card) {
  const int slices = placement::MigSlicesOf(card.name);
  if (slices == 0) {
    return std::nullopt;
  }
  for (const placement::MigShape shape : placement::ShapesOfCard(slices)) {
    const placement::MigRule& rule = placement::RuleOf(shape);
    const double compute = static_cast<double>(rule.slices) / slices;
    const double memory = static_cast<double>(rule.slots) / placement::SlotsOfCard(slices);
    // The first A100s have no instance of one slice with double memory.
    if (rule.slices == slices || shape == placement::MigShape::k1gDouble) {
      continue;
    }
    GpuModel gpu = card;
    gpu.sms *= compute;
    gpu.fp32_tflops *= compute;
    gpu.half_tflops *= compute;
    gpu.memory_mib *= memory;
    gpu.memory_gb_per_s *= memory;
    const Machine machine{&gpu};
    const double room = SizeServer(serving.network, serving.service, {}, gpu).LargestBatch();
    const Layout layout{.micro_batch = ChooseBatch(serving, {}, machine, room)};
    const ServingTime time = TimeServer(serving.network, serving.service, layout, machine, {});
    if (layout.micro_batch <= room && Meets(serving, time)) {
      return Slice{fmt::format("{}g.{}gb", rule.slices, std::lround(card.memory_gb * memory)), layout.micro_batch,
                   time};
    }
  }
  return std::nullopt;
}

Estimate EstimateOf(const Serving& serving, Layout layout, const Machine& machine) {
  Served served{SizeServer(serving.network, serving.service, layout, *machine.gpu)};
  const ServingMemory& memory = served.memory;
  layout.micro_batch = ChooseBatch(serving, layout, machine, memory.LargestBatch());
  served.time = TimeServer(serving.network, serving.service, layout, machine, {});
  const double capacity = machine.gpu->UsableBytes();
  const bool fits = layout.micro_batch <= memory.LargestBatch();
  if (machine.gpus == 1 && fits) {
    served.fraction = memory.Need(serving.batch.value_or(1)) / memory.budget;
    served.slice = SmallestSlice(serving, *machine.gpu);
  }
  const double cache = layout.micro_batch * memory.cache_per_request;
  const double allocated = memory.weights + memory.working + cache;
  const double requests = static_cast<double>(layout.micro_batch) * layout.dp;
  return {
      .layout = layout,
      .precision = serving.service.weights,
      .memory = {{allocated, allocated, {memory.weights, 0, 0, memory.working, cache}}, memory.context, capacity, fits},
      .memory_error = kMemoryError,
      .has_margin = fits,  // The engine's own share leaves it.
      .step = {.forward = requests / served.time.requests_per_s},
      .time_error = kPerTokenError,
      .work_per_step = requests,
      .served = served};
}

}  // namespace

Verdict Judge(const Serving& serving, const Machine& machine, const std::optional<Calibration>& /*calibration*/,
              std::size_t wanted) {
  const Given& given = serving.given;
  Verdict verdict{
      .refusal = {Reason::kLayout, fmt::format("its heads and layers cannot be shared among {} GPUs", machine.gpus)}};
  const auto refuse = [&](Reason reason, double amount) {
    if (reason > verdict.refusal.reason || (reason == verdict.refusal.reason && amount < verdict.refusal.amount)) {
      verdict.refusal = {.reason = reason, .amount = amount};
    }
  };
  for (int tp = given.tp.value_or(1); tp <= given.tp.value_or(std::min(machine.gpus, machine.gpus_per_node)); ++tp) {
    // One replica fills the machine, unless a smaller one is given.
    Layout layout{.tp = tp,
                  .pp = given.pp.value_or(given.tp && machine.gpus <= machine.gpus_per_node ? 1 : machine.gpus / tp)};
    const auto splits = [&](const Block& block) { return std::fmod(block.heads, tp) == 0; };
    if (layout.pp == 0 || machine.gpus % (tp * layout.pp) != 0 ||
        !std::ranges::all_of(serving.network.blocks, splits) ||
        std::cmp_greater(layout.pp, serving.network.layers.size())) {
      continue;
    }
    layout.dp = machine.gpus / (tp * layout.pp);
    layout.ep = serving.network.HasExperts() && layout.dp > 1 ? tp * layout.dp : 1;
    Estimate estimate = EstimateOf(serving, layout, machine);
    const ServingTime& time = estimate.served->time;
    if (!estimate.memory.fits && !(given.tp && serving.batch)) {
      refuse(Reason::kMemory, estimate.memory.Device() * estimate.memory.capacity / estimate.served->memory.budget);
    } else if (!Meets(serving, time)) {
      refuse(Reason::kLatency, std::max(time.first_token_s / serving.first_token_s.value_or(INFINITY),
                                        time.per_token_s / serving.per_token_s.value_or(INFINITY)));
    } else {
      verdict.estimates.push_back(std::move(estimate));
    }
  }
  std::ranges::stable_sort(verdict.estimates, {}, &Estimate::SecondsPerWork);
  verdict.estimates.resize(std::min(wanted, verdict.estimates.size()));
  return verdict;
}

}  // namespace unidle::predict
