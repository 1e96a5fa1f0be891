#include "ledger/sweep.h"

#include <algorithm>

#include "ledger/explainer.h"
#include "ledger/fragmentation.h"
#include "ledger/sweep_events.h"

namespace unidle {
namespace {

// Running totals of hours. A node settles its account from their change since it last did, so that an event costs
// the same however many nodes there are.
struct Clocks {
  double hours = 0;
  double blind = 0;       // While free GPUs beyond the waiting jobs' are unexplained.
  double free_taken = 0;  // Weighted by the share of free GPUs that runs with no known node hold.
  double down_taken = 0;
};

// How a node's capacity divides at one moment.
struct Shares {
  GpuUnits capacity = 0;
  GpuUnits free = 0;
  GpuUnits down = 0;
  GpuUnits over = 0;
  GpuUnits occupied = 0;
  double unusable = 0;

  void Add(const Shares& other, int sign) {
    capacity += sign * other.capacity;
    free += sign * other.free;
    down += sign * other.down;
    over += sign * other.over;
    occupied += sign * other.occupied;
    unusable += sign * other.unusable;
  }
};

struct SweptNode {
  Resources size;
  Resources used;
  int alive = 0;
  int outages = 0;
  GpuUnits broken = 0;
  std::vector<std::uint32_t> reservations;
  std::vector<GpuUnits> free_by_offer;  // Only where it has several.
  Shares shares;
  FreeState state;
  std::uint32_t account = 0;
  Clocks settled_at;
  Explained explained;  // While in a class: the total so far, less the class's account on joining.
  double capacity = 0;
  double down = 0;
  double free = 0;
  double free_while_blind = 0;
  double over_share_hours = 0;  // Of each GPU allocated here.
};

class Sweeper {
 public:
  Sweeper(const History& history, const Bins& bins)
      : history_(history),
        bins_(bins),
        groups_(history),
        demand_(history, groups_),
        events_(history, demand_, bins.window()),
        explainer_(demand_, events_.reservations),
        fragmentation_(history, demand_, bins.window()),
        nodes_(history.nodes.size() + 1),
        always_blind_(!history.knows.waits || !history.knows.all_users || !history.knows.gpu_counts ||
                      history.pooled_gpus > 0) {
    constexpr double kUnlimited = 1e12;
    for (std::size_t i = 0; i < history.nodes.size(); ++i) {
      const Node& node = history.nodes[i];
      nodes_[i].size = ToResources(node.gpus, node.cpus.value_or(kUnlimited), node.memory_mib.value_or(kUnlimited));
      nodes_[i].state.group = groups_.of_node[i];
      for (std::size_t offer = 0;
           node.offers.size() > 1 && offer < std::min<std::size_t>(node.offers.size(), kMostOffers); ++offer) {
        nodes_[i].free_by_offer.push_back(node.offers[offer].gpus);
      }
    }
    sweep_.bins.resize(bins.size());
    sweep_.overcommitted_of_placement.resize(history.placements.size());
    sweep_.stranded_during_placement.resize(history.placements.size());
    sweep_.knows_fragmentation = fragmentation_.known();
    nodes_.back().shares = {.capacity = history.pooled_gpus, .free = history.pooled_gpus};
    totals_ = nodes_.back().shares;
  }

  Sweep Run() {
    auto event = events_.events.begin();
    const Time start = bins_.window().from;
    Time now = start;
    for (std::size_t bin = 0; bin < bins_.size(); ++bin) {
      Explained explained;
      for (const Time bin_end = bins_[bin].to; now < bin_end;) {
        for (; event != events_.events.end() && start + event->after_start <= now; ++event) {
          Prefetch(event + std::min<std::ptrdiff_t>(16, events_.events.end() - event - 1));
          Apply(*event);
        }
        const Time next = event == events_.events.end() ? bin_end : std::min(bin_end, start + event->after_start);
        Elapse(Hours(next - now), sweep_.bins[bin], explained);
        now = next;
      }
      FinishBin(explained, sweep_.bins[bin]);
    }
    for (; event != events_.events.end(); ++event) {
      Apply(*event);
    }
    Settle(nodes_.back());
    for (const SweptNode& node : nodes_) {
      sweep_.nodes.push_back(FreeTimeOf(node));
    }
    sweep_.pool = sweep_.nodes.back();
    sweep_.nodes.pop_back();
    sweep_.kept_out_by_partition = explainer_.kept_out();
    return std::move(sweep_);
  }

 private:
  static void SetExplained(const Explained& explained, FreeTime& time) {
    time.held_back = explained.held_back;
    for (double& hours : time.held_back.values) {
      hours = std::max(hours, 0.0);
    }
    time.buckets[Bucket::kHeldBack] = time.held_back.Sum();
    time.buckets[Bucket::kStranded] = explained.stranded;
    time.buckets[Bucket::kFragmented] = explained.fragmented;
    // Differences of running totals can come out a rounding error below zero.
    for (double& hours : time.buckets.values) {
      hours = hours < 1e-9 ? 0 : hours;
    }
  }

  static FreeTime FreeTimeOf(const SweptNode& node) {
    FreeTime time{.capacity = node.capacity};
    time.buckets[Bucket::kDown] = node.down;
    time.buckets[Bucket::kUnexplained] = node.free_while_blind - node.explained.while_blind;
    time.buckets[Bucket::kNoDemand] = node.free - node.explained.Sum() - time.buckets[Bucket::kUnexplained];
    SetExplained(node.explained, time);
    return time;
  }

  static void FinishBin(const Explained& explained, SweptBin& bin) {
    bin.buckets[Bucket::kNoDemand] -= explained.Sum() - explained.while_blind;
    bin.buckets[Bucket::kUnexplained] -= explained.while_blind;
    SetExplained(explained, bin);
  }

  void Elapse(double hours, SweptBin& bin, Explained& explained) {
    // Runs with no known node are taken to be on free GPUs, then on drained ones.
    const GpuUnits on_free = std::min(unplaced_, totals_.free);
    const GpuUnits on_down = std::min(unplaced_ - on_free, totals_.down);
    const GpuUnits unplaced_over = unplaced_ - on_free - on_down;
    const bool placed = unplaced_ == 0 && history_.pooled_gpus == 0;
    const bool blind = always_blind_ || blindness_ > 0 || !placed;
    clocks_.hours += hours;
    clocks_.blind += blind ? hours : 0;
    if (on_free > 0) {
      clocks_.free_taken += hours * ToGpus(on_free) / ToGpus(totals_.free);
    }
    if (on_down > 0) {
      clocks_.down_taken += hours * ToGpus(on_down) / ToGpus(totals_.down);
    }
    if (unplaced_over > 0) {
      unplaced_over_hours_ += hours * ToGpus(unplaced_over) / ToGpus(unplaced_);
    }

    bin.capacity += ToGpus(totals_.capacity) * hours;
    bin.buckets[Bucket::kDown] += ToGpus(totals_.down - on_down) * hours;
    bin.buckets[blind ? Bucket::kUnexplained : Bucket::kNoDemand] += ToGpus(totals_.free - on_free) * hours;
    bin.overcommitted += ToGpus(totals_.over + unplaced_over) * hours;
    bin.occupied += ToGpus(std::min(totals_.occupied + (unplaced_ + kGpu - 1) / kGpu * kGpu, totals_.capacity)) * hours;
    if (!placed) {
      return;
    }
    bin.placed_free += ToGpus(totals_.free) * hours;
    bin.unusable += totals_.free > 0 ? totals_.unusable / kGpu * hours : 0;
    // A job that seems to fit may have been blocked by one that the input leaves out.
    if (!history_.knows.all_users || !history_.knows.gpu_counts) {
      return;
    }
    const double before = blind ? explained.Sum() : 0;
    explainer_.Charge(hours, blind, explained);
    if (blind) {
      explained.while_blind += explained.Sum() - before;
    }
  }

  void Settle(SweptNode& node) {
    const Shares& shares = node.shares;
    const double hours = clocks_.hours - node.settled_at.hours;
    const double free_taken = clocks_.free_taken - node.settled_at.free_taken;
    node.capacity += ToGpus(shares.capacity) * hours;
    node.down += ToGpus(shares.down) * (hours - (clocks_.down_taken - node.settled_at.down_taken));
    node.free += ToGpus(shares.free) * (hours - free_taken);
    node.free_while_blind += ToGpus(shares.free) * (clocks_.blind - node.settled_at.blind - free_taken);
    if (shares.over > 0) {
      node.over_share_hours += hours * ToGpus(shares.over) / ToGpus(node.used.gpus);
    }
    node.settled_at = clocks_;
  }

  SweptNode& Leave(std::size_t index) {
    SweptNode& node = nodes_[index];
    Settle(node);
    totals_.Add(node.shares, -1);
    if (node.shares.free > 0) {
      node.explained.Add(explainer_.Account(node.account), 1);
      explainer_.RemoveNode(node.state);
    }
    return node;
  }

  void Rejoin(SweptNode& node) {
    Shares& shares = node.shares;
    shares = {.capacity = node.alive > 0 ? node.size.gpus : 0};
    // Shares such as a ninth are rounded, so a hair over a full node is a full node.
    constexpr GpuUnits kRounding = 100;
    const GpuUnits unallocated = std::max<GpuUnits>(shares.capacity - node.used.gpus, 0);
    shares.over = std::max<GpuUnits>(node.used.gpus - shares.capacity, 0);
    shares.down = node.outages > 0 ? unallocated : std::min(node.broken, unallocated);
    shares.free = unallocated - shares.down;
    shares.occupied = std::min(shares.capacity, (node.used.gpus + kGpu - kRounding) / kGpu * kGpu);
    if (shares.free > 0) {
      node.state.free = {shares.free, std::max<std::int64_t>(node.size.millicpus - node.used.millicpus, 0),
                         std::max<std::int64_t>(node.size.memory_mib - node.used.memory_mib, 0)};
      node.state.reservation = node.reservations.empty() ? 0 : std::ranges::min(node.reservations);
      std::ranges::transform(node.free_by_offer, node.state.by_offer.begin(), InOfferUnits);
      node.account = explainer_.AddNode(node.state);
      node.explained.Add(explainer_.Account(node.account), -1);
      if (unusable_.size() <= node.account) {
        unusable_.resize(node.account + 1);
      }
      auto& [measured_state, unusable] = unusable_[node.account];
      if (measured_state != node.state) {
        unusable_[node.account] = {node.state, fragmentation_.Of(node.state.free, node.state.group)};
      }
      shares.unusable = unusable;
    }
    totals_.Add(shares, 1);
  }

  void ApplyPlacement(std::uint32_t index, std::int64_t sign) {
    const Placement& part = history_.placements[index];
    const Resources held = ToResources(part.gpus, part.cpus, part.memory_mib);
    SweptNode& node = Leave(part.node);
    // Most nodes have neither, and the test saves two cache misses.
    if (node.over_share_hours > 0) {
      sweep_.overcommitted_of_placement[index] -= static_cast<double>(sign) * node.over_share_hours * ToGpus(part.gpus);
    }
    if (node.explained.stranded > 0) {
      sweep_.stranded_during_placement[index] -= static_cast<double>(sign) * node.explained.stranded;
    }
    if (const int offer = node.free_by_offer.empty() ? -1 : OfferFor(history_.nodes[part.node], part.type, history_);
        offer >= 0) {
      node.free_by_offer[static_cast<std::size_t>(offer)] -= sign * part.gpus;
    }
    node.used = {node.used.gpus + sign * held.gpus, node.used.millicpus + sign * held.millicpus,
                 node.used.memory_mib + sign * held.memory_mib};
    Rejoin(node);
  }

  void ApplyToNode(const Event& event, int sign) {
    std::uint32_t index = event.index;
    if (event.change == Change::kOutage) {
      index = history_.FindNode(history_.outages[index].node).value_or(0);
    }
    if (event.change == Change::kReservation) {
      index = events_.reserved[index].first;
    }
    SweptNode& node = Leave(index);
    if (event.change == Change::kNodeLifetime) {
      node.alive += sign;
    } else if (event.change == Change::kOutage) {
      const Outage& outage = history_.outages[event.index];
      if (outage.powered_off && history_.nodes[index].cloud) {
        node.alive -= sign;
      } else {
        node.outages += outage.gpus == 0 ? sign : 0;
        node.broken += sign * outage.gpus;
      }
    } else if (sign > 0) {
      node.reservations.push_back(events_.reserved[event.index].second);
    } else {
      node.reservations.erase(std::ranges::find(node.reservations, events_.reserved[event.index].second));
    }
    Rejoin(node);
  }

  void Prefetch(std::vector<Event>::const_iterator event) const {
    if (event->change == Change::kPlacement) {
      __builtin_prefetch(&history_.placements[event->index]);
    }
  }

  void Apply(const Event& event) {
    const std::int64_t sign = event.sign > 0 ? 1 : -1;
    switch (event.change) {
      case Change::kPlacement:
        ApplyPlacement(event.index, sign);
        break;
      case Change::kUnplacedRun:
        unplaced_ += sign * history_.runs[event.index].gpus;
        sweep_.overcommitted_of_unplaced.resize(history_.runs.size());
        sweep_.overcommitted_of_unplaced[event.index] -=
            unplaced_over_hours_ * ToGpus(sign * history_.runs[event.index].gpus);
        break;
      case Change::kWait:
        explainer_.ChangeWaiting(event.index, sign);
        break;
      case Change::kWaitOfMany:
        explainer_.ChangeWaiting(demand_.RequestOf(event.index), sign * history_.runs[event.index].copies);
        break;
      case Change::kQuotaUse:
        explainer_.ChangeRunning(demand_.QuotasOf(event.index), sign * history_.runs[event.index].gpus, sign);
        break;
      case Change::kBlindness:
        blindness_ += sign;
        break;
      default:
        ApplyToNode(event, static_cast<int>(sign));
    }
  }

  const History& history_;
  const Bins& bins_;
  NodeGroups groups_;
  Demand demand_;
  SweepEvents events_;
  Explainer explainer_;
  FragmentationMeasure fragmentation_;
  std::vector<SweptNode> nodes_;                        // And last, the pool.
  std::vector<std::pair<FreeState, double>> unusable_;  // The measure of each class, by account.
  bool always_blind_;
  Shares totals_;
  Clocks clocks_;
  GpuUnits unplaced_ = 0;
  double unplaced_over_hours_ = 0;
  std::int64_t blindness_ = 0;
  Sweep sweep_;
};

}  // namespace

Sweep SweepCluster(const History& history, const Bins& bins) { return Sweeper(history, bins).Run(); }

}  // namespace unidle
