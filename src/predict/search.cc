#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "base/parallel.h"
#include "predict/plan.h"

namespace unidle::predict {
namespace {

constexpr std::size_t kBestKept = 10;

std::vector<int> Counts(const Request& request, const Offer& offer) {
  const int node = offer.gpus_per_node;
  const int stock = offer.nodes ? *offer.nodes * node : INT32_MAX;
  if (const auto gpus = request.gpus) {
    const int nodes = (*gpus + node - 1) / node;
    const bool possible = offer.by_the_gpu ? *gpus % nodes == 0 : *gpus % node == 0;
    return possible && *gpus <= stock ? std::vector{*gpus} : std::vector<int>{};
  }
  const int most = std::min(stock, request.most_gpus);
  std::vector<int> counts;
  for (int gpus = 1; offer.by_the_gpu && gpus < node && gpus <= most; gpus *= 2) {
    counts.push_back(gpus);
  }
  for (int nodes = 1; nodes <= most / node; nodes = nodes < 4 ? nodes + 1 : nodes * 2) {
    counts.push_back(nodes * node);
  }
  if (most >= node && counts.back() != most / node * node) {
    counts.push_back(most / node * node);
  }
  return counts;
}

Machine MachineOf(const Request& request, const Offer& offer, int gpus) {
  const int nodes = (gpus + offer.gpus_per_node - 1) / offer.gpus_per_node;
  const auto gigabits = request.network_gbit_per_s ? request.network_gbit_per_s : offer.network_gbit_per_s;
  const double network = gigabits ? *gigabits * 1e9 / 8 / offer.gpus_per_node
                                  : UsualNetworkBytesPerSecond(*offer.gpu, offer.gpus_per_node);
  return {offer.gpu, gpus, gpus / nodes, nodes > 1 ? network : 0};
}

class Searcher {
 public:
  explicit Searcher(const Request& request) : request_(request) {}

  Plan Run() && {
    Collect();
    // With one machine to judge, the choice is among its layouts.
    const std::size_t wanted = machines_.size() == 1 ? kBestKept : 1;
    verdicts_.resize(machines_.size());
    InParallel(machines_.size(), 16, [&](std::size_t index) {
      const auto judge = [&](const auto& workload) {
        return Judge(workload, machines_[index], request_.calibration, wanted);
      };
      verdicts_[index] = std::visit(judge, request_.workload);
    });
    for (const auto& [offer, index] : trials_) {
      Weigh(*offer, machines_[index].gpus, verdicts_[index]);
    }
    Rank();
    Explain();
    Thin();
    return std::move(plan_);
  }

 private:
  // Of the offers of one machine from one provider, only the cheapest can win.
  void Collect() {
    std::map<std::tuple<std::string, int, int, double>, std::size_t> known;
    std::map<std::tuple<std::size_t, std::string, bool, std::optional<double>>, const Offer*> cheapest;
    for (const Offer& offer : request_.offers) {
      const bool allowed = request_.places.Allows(offer);
      Note(offer.gpu, {allowed ? Reason::kCount : Reason::kRegion});
      for (const int gpus : allowed ? Counts(request_, offer) : std::vector<int>{}) {
        const Machine machine = MachineOf(request_, offer, gpus);
        const auto [entry, is_new] = known.try_emplace(
            {offer.gpu->name, gpus, machine.gpus_per_node, machine.network_bytes_per_s}, machines_.size());
        if (is_new) {
          machines_.push_back(machine);
        }
        const Offer*& best = cheapest[{entry->second, offer.provider, offer.spot, offer.egress_price_per_gb}];
        const auto each = [](const Offer& o) { return o.price_per_node_hour / o.gpus_per_node; };
        best = best == nullptr || each(offer) < each(*best) ? &offer : best;
      }
    }
    for (const auto& [key, offer] : cheapest) {
      trials_.emplace_back(offer, std::get<0>(key));
    }
  }

  // Keeps the refusal that came nearest.
  void Note(const GpuModel* gpu, const Refusal& refusal) {
    const auto known = std::ranges::find(plan_.losers, gpu, &Loser::gpu);
    if (known == plan_.losers.end()) {
      plan_.losers.push_back({gpu, refusal});
    } else if (std::pair(refusal.reason, -refusal.amount) > std::pair(known->refusal.reason, -known->refusal.amount)) {
      known->refusal = refusal;
    }
  }

  void Weigh(const Offer& offer, int gpus, const Verdict& verdict) {
    if (verdict.estimates.empty()) {
      Refusal refusal = verdict.refusal;
      refusal.gpus = gpus;
      Note(offer.gpu, refusal);
    }
    for (const Estimate& estimate : verdict.estimates) {
      Option option = Price(request_, offer, gpus, estimate);
      if (!estimate.memory.fits) {
        Note(offer.gpu, {Reason::kMemory, "", estimate.memory.Device(), gpus});
        unfit_.push_back(std::move(option));
      } else if (option.seconds.high > request_.deadline_s.value_or(INFINITY)) {
        Note(offer.gpu, {Reason::kDeadline, "", option.seconds.high, gpus});
      } else if (option.cost.high > request_.budget.value_or(INFINITY)) {
        Note(offer.gpu, {Reason::kBudget, "", option.cost.high, gpus});
      } else if (std::isfinite(option.cost.high)) {
        plan_.options.push_back(std::move(option));
        if (machines_.size() > 1) {
          return;
        }
      }
    }
  }

  [[nodiscard]] std::pair<double, double> Aims(const Option& option) const {
    const double time = option.estimate.served ? LatencyOf(option) : option.seconds.expected;
    return request_.goal == Goal::kCost ? std::pair(option.cost.expected, time) : std::pair(time, option.cost.expected);
  }

  // A server's time is that of one request, unless it has a known amount of work to get through.
  [[nodiscard]] double LatencyOf(const Option& option) const {
    const ServingTime& time = option.estimate.served->time;
    return request_.work ? option.seconds.expected
                         : time.first_token_s + time.per_token_s * TokensPerWork(request_).value_or(0);
  }

  void Rank() {
    std::vector<Option>& options = plan_.options;
    if (options.empty() && !unfit_.empty() && request_.gpus && machines_.size() == 1) {
      options = std::move(unfit_);
    }
    // The layouts of a single machine come ranked.
    std::ranges::stable_sort(options, {}, [&](const Option& option) {
      const bool alone = trials_.size() == 1;
      return std::pair(!option.estimate.has_margin,
                       alone && !option.estimate.served ? std::pair(0.0, 0.0) : Aims(option));
    });
    double best_other = INFINITY;
    for (Option& option : options) {
      option.on_frontier = option.estimate.memory.fits &&
                           option.estimate.has_margin == options[0].estimate.has_margin &&
                           Aims(option).second < best_other * (trials_.size() == 1 ? 0.9 : 1);
      best_other = option.on_frontier ? Aims(option).second : best_other;
    }
  }

  void Explain() {
    if (plan_.options.empty()) {
      return;
    }
    const Option& winner = plan_.options[0];
    for (const Option& option : plan_.options) {
      const bool tight = !option.estimate.has_margin && winner.estimate.has_margin;
      const double times = Aims(winner).first > 0 ? Aims(option).first / Aims(winner).first : 1;
      Note(option.offer.gpu, {tight ? Reason::kTight : Reason::kBeaten, "",
                              tight ? option.estimate.memory.Device() : times, option.gpus});
    }
    std::erase_if(plan_.losers, [&](const Loser& loser) { return loser.gpu == winner.offer.gpu; });
    std::ranges::stable_sort(plan_.losers, {}, [](const Loser& loser) {
      return std::pair(-static_cast<int>(loser.refusal.reason), loser.refusal.amount);
    });
  }

  // Leaves the best few, the frontier, and each GPU model's best.
  void Thin() {
    std::vector<Option> kept;
    for (Option& option : plan_.options) {
      const auto same_gpu = [&](const Option& other) { return other.offer.gpu == option.offer.gpu; };
      if (kept.size() < kBestKept || option.on_frontier || std::ranges::none_of(kept, same_gpu)) {
        kept.push_back(std::move(option));
      }
    }
    plan_.options = std::move(kept);
  }

  const Request& request_;
  std::vector<Machine> machines_;
  std::vector<Verdict> verdicts_;
  std::vector<std::pair<const Offer*, std::size_t>> trials_;
  std::vector<Option> unfit_;
  Plan plan_;
};

}  // namespace

Plan Search(const Request& request) { return Searcher(request).Run(); }

}  // namespace unidle::predict
