#include "profile/kernels.h"

#include <algorithm>

namespace unidle::profile {
namespace {

constexpr std::size_t kKeptKernels = 50;

struct PricedOperator {
  Interval time;
  const OperatorCost* cost;
};

// For each thread, the operators with a known cost that lie in no other such operator.
std::vector<std::vector<PricedOperator>> PriceOperators(const RankView& view, Interval span, KernelSums& sums) {
  std::vector<std::vector<PricedOperator>> threads;
  for (const HostThread& thread : view.timeline.threads) {
    std::vector<PricedOperator>& priced = threads.emplace_back();
    for (const HostSpan& op : thread.operators) {
      const std::optional<OperatorCost>& cost = view.timeline.details[op.detail].cost;
      if (!cost || (!priced.empty() && op.time.from < priced.back().time.to)) {
        continue;
      }
      priced.push_back({op.time, &*cost});
      // An operator that launches nothing ran on the CPU, or was only traced by a compiler.
      const auto call =
          std::ranges::lower_bound(thread.calls, op.time.from, {}, [](const HostSpan& s) { return s.time.from; });
      const bool on_gpu = call != thread.calls.end() && call->time.from <= op.time.to;
      if (on_gpu && span.Contains(op.time.from) &&
          (view.steps.steps.empty() || view.steps.AtHostTime(op.time.from) != nullptr)) {
        sums.flops += cost->flops;
        sums.flops_8_bit += cost->element_bytes == 1 ? cost->flops : 0;
        sums.bytes += cost->bytes;
      }
    }
  }
  return threads;
}

const OperatorCost* CostAt(const std::vector<PricedOperator>& priced, Nanos time) {
  const auto after = std::ranges::upper_bound(priced, time, {}, [](const PricedOperator& op) { return op.time.from; });
  return after != priced.begin() && time <= after[-1].time.to ? after[-1].cost : nullptr;
}

// Names go stale, so an operator's recorded type decides where it can: Volta and Turing have no fp32 tensor cores.
Arithmetic ArithmeticOf(KernelTraits traits, const OperatorCost* cost, std::optional<int> generation) {
  if (cost == nullptr || cost->element_bytes == 0 || !traits.is_matrix) {
    return traits.arithmetic;
  }
  if (cost->element_bytes == 8) {
    return Arithmetic::kFp64;
  }
  if (cost->element_bytes == 4) {
    return generation == 7 ? Arithmetic::kFp32 : traits.arithmetic;
  }
  return traits.arithmetic == Arithmetic::kTensor ? Arithmetic::kTensor : Arithmetic::kUnknown;
}

void AddCopy(const RankView& view, const GpuWork& work, Launches::Launch launch, CopySums& sums) {
  if (launch.call != nullptr && view.host.IsSaving(launch.thread, launch.call->time.from)) {
    sums.in_checkpoints += work.time.length();
    return;
  }
  ++sums.count;
  sums.bytes += work.size;
  sums.time += work.time.length();
  sums.pageable += view.timeline.names[work.name].contains("Pageable") ? work.time.length() : 0;
  sums.to_host += work.kind == WorkKind::kToHost ? work.time.length() : 0;
}

void AddKernel(const GpuWork& work, KernelTraits traits, const OperatorCost* cost, bool in_trace, RankProfile& rank) {
  KernelSums& sums = rank.kernels;
  const Nanos length = work.time.length();
  const Arithmetic arithmetic = ArithmeticOf(traits, cost, rank.gpu.generation);
  ++sums.count;
  sums.time += length;
  sums.fp32_matrix += arithmetic == Arithmetic::kFp32 ? length : 0;
  sums.fp64 += arithmetic == Arithmetic::kFp64 ? length : 0;
  if (in_trace && (traits.is_matrix || cost != nullptr)) {
    sums.matrix += length;
    sums.matrix_with_shapes += cost != nullptr ? length : 0;
  }
  if (work.size > 0 && rank.gpu.multiprocessors) {
    sums.with_grid += length;
    const double empty = std::max(0.0, 1 - static_cast<double>(work.size) / *rank.gpu.multiprocessors);
    sums.unfilled += static_cast<Nanos>(static_cast<double>(length) * empty);
  }
}

}  // namespace

void SumWork(const RankView& view, RankProfile& rank) {
  const Timeline& timeline = view.timeline;
  const auto priced = PriceOperators(view, rank.span, rank.kernels);
  Memo traits_of(timeline.names, TraitsOfKernel);
  struct Total {
    Name name = Name::kNone;
    std::int64_t count = 0;
    Nanos time = 0;
  };
  std::vector<Total> totals(timeline.names.size());
  std::vector<float> lengths;
  lengths.reserve(timeline.work.size());
  std::size_t index = 0;
  for (const GpuWork& work : timeline.work) {
    const Launches::Launch launch = view.launches.Of(index);
    ++index;
    if (work.kind == WorkKind::kKernel) {
      Total& total = totals[IndexOf(work.name)];
      total = {work.name, total.count + 1, total.time + work.time.length()};
      if (const KernelTraits traits = traits_of(work.name); !traits.is_collective) {
        const OperatorCost* cost =
            launch.call == nullptr ? nullptr : CostAt(priced[launch.thread], launch.call->time.from);
        AddKernel(work, traits, cost, index > view.launches.first_known(), rank);
        lengths.push_back(static_cast<float>(work.time.length()));
      } else {
        rank.kernels.collective_time += work.time.length();
      }
    } else if (work.kind != WorkKind::kOnDevice) {
      AddCopy(view, work, launch, rank.copies);
    }
  }
  if (!lengths.empty()) {
    const auto middle = lengths.begin() + std::ssize(lengths) / 2;
    std::ranges::nth_element(lengths, middle);
    rank.kernels.median = static_cast<Nanos>(*middle);
  }
  std::erase_if(totals, [](const Total& total) { return total.count == 0; });
  std::ranges::stable_sort(totals, std::greater(), &Total::time);
  totals.resize(std::min(totals.size(), kKeptKernels));
  for (const Total& total : totals) {
    rank.top_kernels.push_back({timeline.names[total.name], traits_of(total.name), total.count, total.time});
  }
}

}  // namespace unidle::profile
