#include "live/occupancy.h"

#include <cmath>
#include <span>
#include <utility>

namespace unidle::live {
namespace {

// What a pod says it likes has weights from 1 to 100. One pod of skew counts as the most, and tight packing of shares
// only breaks ties.
constexpr double kSkewWeight = 100;
constexpr double kLeftoverWeight = 1e-2;
constexpr double kFreeMilliWeight = 1e-10;
// So that a launcher or a head can run in a pool whose GPU pods would take all.
constexpr double kMostLearntShare = 0.9;

}  // namespace

void Occupancy::Count(TallyId tally, NodeId node, int change) {
  const Catalog::Tally& rule = *catalog_.tallies()[tally];
  const std::uint32_t domain = site_.level(rule.level).domain_of[node];
  if (domain == Site::kNoDomain || (rule.scope != 0 && catalog_.scope(rule.scope).has[node] == 0)) {
    return;
  }
  auto& [by_domain, domains_by_count] = counts_[tally];
  int& count = by_domain[domain];
  if (count > 0 && --domains_by_count[count] == 0) {
    domains_by_count.erase(count);
  }
  count += change;
  if (count > 0) {
    ++domains_by_count[count];
  } else {
    by_domain.erase(domain);
  }
}

std::optional<int> Occupancy::CountAt(TallyId tally, NodeId node) const {
  const std::uint32_t domain = site_.level(catalog_.tallies()[tally]->level).domain_of[node];
  if (domain == Site::kNoDomain) {
    return std::nullopt;
  }
  const auto found = counts_[tally].by_domain.find(domain);
  return found == counts_[tally].by_domain.end() ? 0 : found->second;
}

// Counts the pods that are there into the tallies that are new.
void Occupancy::CatchUp() {
  const std::size_t known = counts_.size();
  if (known == catalog_.tallies().size()) {
    return;
  }
  counts_.resize(catalog_.tallies().size());
  // No pod that is there can hold a term that is new.
  if (std::all_of(catalog_.tallies().begin() + static_cast<std::ptrdiff_t>(known), catalog_.tallies().end(),
                  [](const Catalog::Tally* tally) { return tally->of_holders; })) {
    return;
  }
  for (NodeId node = 0; node < site_.size(); ++node) {
    for (const TermsId resident : residents_[node]) {
      const std::vector<TallyId>& tallies = catalog_.Placed(resident).counted_in;
      for (auto tally = tallies.rbegin(); tally != tallies.rend() && *tally >= known; ++tally) {
        Count(*tally, node, 1);
      }
    }
  }
}

const Catalog::Entry& Occupancy::Ready(TermsId terms) {
  const Catalog::Entry& entry = catalog_.Prepared(terms);
  CatchUp();
  return entry;
}

void Occupancy::Change(const placement::Seat& seat, int sign) {
  CatchUp();
  const Catalog::Entry& entry = catalog_.Placed(seat.need.terms);
  std::vector<TermsId>& residents = residents_[seat.node];
  if (sign > 0) {
    residents.push_back(seat.need.terms);
  } else {
    residents.erase(std::ranges::find(residents, seat.need.terms));
  }
  for (const auto& [resource, amount] : entry.amounts) {
    if (!site_.IsOffered(resource)) {
      continue;
    }
    used_.resize(std::max<std::size_t>(used_.size(), resource + 1));
    used_[resource].resize(site_.size());
    used_[resource][seat.node] += sign * amount;
  }
  gpu_milli_[seat.node] += sign * entry.terms->gpus.milli();
  for (const TallyId tally : entry.counted_in) {
    Count(tally, seat.node, sign);
  }
  for (const std::string& claim : entry.terms->sole_claims) {
    sole_claims_[claim] += sign;
    if (sole_claims_[claim] == 0) {
      sole_claims_.erase(claim);
    }
  }
  ChangePicks(seat.picks, sign);
}

std::int64_t Occupancy::Free(ResourceId resource, NodeId node) const {
  const bool is_used = resource < used_.size() && !used_[resource].empty();
  return site_.Allocatable(resource, node) - (is_used ? used_[resource][node] : 0);
}

Objection Occupancy::JudgeRoom(NodeId node, const Catalog::Entry& entry) const {
  if (const Objection objection = catalog_.ObjectionWhenEmpty(entry, node)) {
    return objection;
  }
  for (const auto& [resource, amount] : entry.amounts) {
    if (amount > Free(resource, node)) {
      return {Cause::kResource, static_cast<std::uint16_t>(resource)};
    }
  }
  const std::vector<kube::HostPort>& ports = entry.terms->demands->ports;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    for (const TermsId resident : residents_[node]) {
      if (std::ranges::any_of(catalog_.terms(resident).demands->ports,
                              [&](const auto& port) { return port.Clashes(ports[i]); })) {
        return {Cause::kPort, static_cast<std::uint16_t>(i)};
      }
    }
  }
  const bool claimed =
      std::ranges::any_of(entry.terms->sole_claims, [&](const auto& claim) { return sole_claims_.contains(claim); });
  return {claimed ? Cause::kSoleClaim : Cause::kNone};
}

Objection Occupancy::JudgeNeighbours(NodeId node, const Catalog::Entry& entry) const {
  const std::size_t own_terms = entry.terms->demands->affinity.size();
  const auto is_first = [&](std::span<const TallyId> tallies) {
    return entry.is_own_kind && std::ranges::all_of(tallies, [&](TallyId id) { return counts_[id].by_domain.empty(); });
  };
  for (std::size_t i = 0; i < entry.affinity.size(); ++i) {
    const std::optional<int> count = CountAt(entry.affinity[i], node);
    const std::span<const TallyId> all(entry.affinity);
    if (!count ||
        (count == 0 && !(i < own_terms ? is_first(all.first(own_terms)) : counts_[all[i]].by_domain.empty()))) {
      return {count ? Cause::kAffinity : Cause::kUnlabelled, static_cast<std::uint16_t>(i)};
    }
  }
  const auto is_there = [&](TallyId tally) { return CountAt(tally, node) > 0; };
  if (std::ranges::any_of(entry.anti_affinity, is_there)) {
    return {Cause::kAntiAffinity};
  }
  if (std::ranges::any_of(entry.repelled_by, is_there)) {
    return {Cause::kRepelled};
  }
  for (std::size_t i = 0; i < entry.spread.size(); ++i) {
    const kube::Spread& spread = entry.terms->demands->spread[i];
    const auto [tally, itself] = entry.spread[i];
    const std::size_t domains = catalog_.scope(catalog_.tallies()[tally]->scope).domains;
    const bool none_empty =
        counts_[tally].by_domain.size() >= domains && std::cmp_greater_equal(domains, spread.min_domains);
    const int least = none_empty && domains > 0 ? counts_[tally].domains_by_count.begin()->first : 0;
    if (const auto count = CountAt(tally, node); spread.hard && (!count || *count + itself - least > spread.max_skew)) {
      return {Cause::kSpread, static_cast<std::uint16_t>(i)};
    }
  }
  return {};
}

Objection Occupancy::JudgeReserve(NodeId node, const Catalog::Entry& entry) const {
  const auto all = static_cast<double>(site_.GpusOf(node).milli());
  // Shares are rounded down, so that a full card can seem to have a few thousandths left.
  const double free = std::floor((all - static_cast<double>(gpu_milli_[node])) / 10) / 100;
  if (!entry.terms->spares_gpus || free <= 0) {
    return {};
  }
  for (const auto& [resource, amount] : entry.amounts) {
    if (resource > Site::kMemory) {
      continue;
    }
    const bool cpu = resource == Site::kCpu;
    const double share = static_cast<double>(site_.Allocatable(resource, node)) * 1000 / all;
    const double given = (cpu ? reserve_.millicpus : reserve_.bytes).value_or(share / 2);
    const double each =
        (cpu ? reserve_.millicpus_learnt : reserve_.bytes_learnt) ? std::min(given, kMostLearntShare * share) : given;
    if (static_cast<double>(Free(resource, node) - amount) < each * free) {
      return {Cause::kReserve, static_cast<std::uint16_t>(resource)};
    }
  }
  return {};
}

Objection Occupancy::Judge(NodeId node, TermsId terms) {
  const Catalog::Entry& entry = Ready(terms);
  for (const auto judge : {&Occupancy::JudgeRoom, &Occupancy::JudgeNeighbours, &Occupancy::JudgeReserve}) {
    if (const Objection objection = (this->*judge)(node, entry)) {
      return objection;
    }
  }
  const auto unmet = entry.terms->wants.empty() ? std::nullopt : shelf_.Choose(node, entry.terms->wants, picks_);
  return unmet ? Objection{Cause::kWant, static_cast<std::uint16_t>(*unmet)} : Objection{};
}

bool Occupancy::MightAllow(NodeId node, const placement::Need& need) {
  const Catalog::Entry& entry = Ready(need.terms);
  const auto is_met = [&](TallyId tally) { return CountAt(tally, node) > (entry.is_own_kind ? -1 : 0); };
  return !catalog_.ObjectionWhenEmpty(entry, node) &&
         std::ranges::all_of(std::span(entry.affinity).first(entry.terms->demands->affinity.size()), is_met);
}

bool Occupancy::Allow(const placement::Seat& seat) {
  const Catalog::Entry& entry = Ready(seat.need.terms);
  if (JudgeRoom(seat.node, entry) || JudgeNeighbours(seat.node, entry)) {
    return false;
  }
  if (seat.picks == 0 && !entry.terms->wants.empty()) {
    // Complete found none, which is right only where all that it wants can be made.
    return !shelf_.Choose(seat.node, entry.terms->wants, picks_) &&
           std::ranges::all_of(entry.terms->wants, [](const Want& want) { return want.or_made.has_value(); });
  }
  return shelf_.AreFree(stock_.picks(seat.picks));
}

void Occupancy::Complete(placement::Seat& seat) {
  if (const std::vector<Want>& wants = catalog_.terms(seat.need.terms).wants; !wants.empty()) {
    seat.picks = shelf_.Choose(seat.node, wants, picks_) ? 0 : stock_.Intern(picks_);
  }
}

bool Occupancy::IsTiedToPods(TermsId terms) {
  const Catalog::Entry& entry = Ready(terms);
  const auto ties = [&](TallyId tally) {
    return counts_[tally].by_domain.empty()
               ? !entry.is_own_kind
               : site_.level(catalog_.tallies()[tally]->level).key == "kubernetes.io/hostname";
  };
  return std::ranges::any_of(entry.affinity, ties) ||
         std::ranges::any_of(entry.terms->sole_claims, [&](const auto& claim) { return sole_claims_.contains(claim); });
}

bool Occupancy::HasLikes(const placement::Need& need) {
  const Catalog::Entry& entry = Ready(need.terms);
  return !entry.filter->dislikes.empty() || !entry.preferred.empty() || entry.terms->gpus.uncarded > 0 ||
         !std::ranges::all_of(entry.terms->demands->spread, &kube::Spread::hard);
}

double Occupancy::Dislike(NodeId node, const placement::Need& need) {
  const Catalog::Entry& entry = Ready(need.terms);
  double dislike = entry.filter->dislikes.empty() ? 0 : entry.filter->dislikes[node];
  for (const auto& [weight, tally] : entry.preferred) {
    dislike -= static_cast<double>(weight) * CountAt(tally, node).value_or(0);
  }
  for (std::size_t i = 0; i < entry.spread.size(); ++i) {
    dislike += entry.terms->demands->spread[i].hard
                   ? 0
                   : kSkewWeight * CountAt(entry.spread[i].first, node).value_or(INT16_MAX);
  }
  if (entry.terms->gpus.uncarded > 0) {
    dislike += kFreeMilliWeight * static_cast<double>(site_.GpusOf(node).milli() - gpu_milli_[node]);
    shelf_.Choose(node, entry.terms->wants, picks_);
    for (const Pick& pick : picks_) {
      dislike += kLeftoverWeight * shelf_.Leftover(pick.portion);
    }
  }
  return dislike;
}

}  // namespace unidle::live
