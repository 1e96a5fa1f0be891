#include "placement/placer.h"

#include <algorithm>
#include <numeric>

namespace unidle::placement {
namespace {

constexpr std::size_t kShortlist = 8;
constexpr std::size_t kNodesPerUse = 400;
constexpr std::size_t kMostRankedNodes = 8'000'000;  // In all rankings together: 256 MB.

void GiveBack(Fleet& fleet, std::vector<Seat>& seats, std::size_t kept) {
  for (; seats.size() > kept; seats.pop_back()) {
    fleet.Give(seats.back());
  }
}

// Of the groups that have this much free, the fullest first.
template <typename Free>
std::vector<std::uint32_t> Roomy(std::size_t groups, std::int64_t milli, Free free) {
  std::vector<std::uint32_t> roomy;
  for (std::uint32_t group = 0; group < groups; ++group) {
    if (free(group) >= milli) {
      roomy.push_back(group);
    }
  }
  std::ranges::stable_sort(roomy, {}, free);
  return roomy;
}

}  // namespace

double Placer::CostOf(const Fleet& fleet, std::uint32_t node, const Need& need) {
  if (rater_.policy() == Policy::kRandom) {
    return random_.Uniform();
  }
  return rater_.Rate(fleet[node], need).cost + rater_.Surcharge(fleet[node].kind(), need);
}

const Ranking& Placer::RankingFor(const Fleet& fleet, const Need& need) {
  const bool exact = search_ == Search::kEveryNode;
  if (rankings_.size() * fleet.size() > kMostRankedNodes) {
    rankings_.clear();
  }
  Need key = exact ? need : keys_.For(need);
  if (exact && rater_.policy() == Policy::kUnidle) {
    // Every ranking follows every change, so needs that are nearly alike share one.
    key.millicpus = RoundDown(need.millicpus);
    key.memory_mib = 0;
  }
  auto& [ranking, edition, uses] = rankings_.try_emplace(key, Ranking(), rater_.edition()).first->second;
  // Ours rates its shortlist afresh, so a rare need can make do with an older order until a new one has paid for
  // itself.
  const bool worth_it = ++uses * kNodesPerUse >= fleet.size() || rater_.policy() != Policy::kUnidle;
  if (exact && edition != rater_.edition() && worth_it) {
    ranking = {};
    edition = rater_.edition();
    uses = 0;
  }
  // A finer key leaves more nodes out, and the others in the same order.
  const Need rated = exact ? key : Coarse(need);
  const auto cost_of = [&](std::uint32_t node) {
    if (!fleet.Fits(node, key)) {
      return kUnfit;
    }
    return exact || rater_.policy() == Policy::kSpread ? rater_.Rate(fleet[node], rated).cost
                                                       : Slack(fleet[node], rated);
  };
  // Empty nodes of one build are rated once.
  std::map<std::uint32_t, double> cost_of_empty;
  ranking.Refresh(fleet, [&](std::uint32_t node) {
    if (!exact || !fleet[node].is_empty()) {
      return cost_of(node);
    }
    const auto [entry, is_new] = cost_of_empty.try_emplace(fleet.BuildOf(node));
    return is_new ? entry->second = cost_of(node) : entry->second;
  });
  return ranking;
}

void Placer::ChooseAtRandom(const Fleet& fleet, const Need& need, std::size_t count, const Admit& admit) {
  constexpr int kDraws = 64;
  for (int draw = 0; draw < kDraws && count == 1; ++draw) {
    if (const auto node = static_cast<std::uint32_t>(random_.Below(fleet.size()));
        fleet.Fits(node, need) && admit(node, need)) {
      best_.push_back({0, node});
      return;
    }
  }
  for (std::uint32_t node = 0; node < fleet.size(); ++node) {
    if (fleet.Fits(node, need) && admit(node, need)) {
      best_.push_back({random_.Uniform(), node});
    }
  }
}

void Placer::Choose(const Fleet& fleet, const Need& need, std::size_t count, Nodes among, const Admit& admit) {
  best_.clear();
  if (!among.empty()) {
    for (const std::uint32_t node : among) {
      if (fleet.Fits(node, need) && admit(node, need)) {
        best_.push_back({CostOf(fleet, node, need), node});
      }
    }
  } else if (rater_.policy() == Policy::kRandom) {
    ChooseAtRandom(fleet, need, count, admit);
  } else {
    const Ranking& ranking = RankingFor(fleet, need);
    const bool in_final_order = (search_ == Search::kEveryNode && rater_.policy() != Policy::kUnidle) ||
                                rater_.policy() == Policy::kSpread ||
                                (rater_.policy() == Policy::kTightest && !need.shares_card());
    std::size_t without_room = 0;
    for (const std::uint32_t& kind : fleet.KindsIn(need.reach)) {
      const std::size_t enough = best_.size() + count + (in_final_order ? 0 : kShortlist - 1);
      ranking.Ascend({&kind, 1}, [&](Ranked candidate) {
        if (!fleet.HasRoom(candidate.node, need)) {
          ++without_room;
        } else if (admit(candidate.node, need)) {
          best_.push_back(
              {in_final_order ? candidate.cost + rater_.Surcharge(kind, need) : CostOf(fleet, candidate.node, need),
               candidate.node});
        }
        return best_.size() < enough;
      });
    }
    keys_.NoteDetour(fleet, need, without_room);
  }
  std::sort(best_.begin(), best_.end());
}

void Placer::ChooseLiked(const Fleet& fleet, const Need& need, Nodes among, const Admit& admit) {
  Conditions& conditions = *fleet.conditions();
  double least = kUnfit;
  for (std::uint32_t i = 0; i < (among.empty() ? fleet.size() : among.size()); ++i) {
    if (const std::uint32_t node = among.empty() ? i : among[i]; fleet.Fits(node, need) && admit(node, need)) {
      least = std::min(least, conditions.Dislike(node, need));
    }
  }
  Choose(fleet, need, 1, among,
         [&](std::uint32_t node, const Need&) { return conditions.Dislike(node, need) <= least && admit(node, need); });
}

Seat Placer::SeatOn(const Fleet& fleet, std::uint32_t node, const Need& need) {
  const Machine& machine = fleet[node];
  int card = Machine::kAnyCard;
  if (need.shares_card() && need.gpus == 1 && rater_.policy() == Policy::kRandom) {
    do {
      card = static_cast<int>(random_.Below(machine.cards().size()));
    } while (!machine.Accepts(machine.cards()[static_cast<std::size_t>(card)], need));
  } else if (need.shares_card()) {
    card = rater_.Rate(machine, need).card;
  }
  Seat seat{.node = node, .need = need};
  machine.ChooseCards(seat, card);
  if (need.terms != 0) {
    fleet.conditions()->Complete(seat);
  }
  return seat;
}

bool Placer::PlaceAmong(Fleet& fleet, const Gang& gang, Nodes among, const Admit& admit, std::vector<Seat>& seats) {
  const std::size_t kept = seats.size();
  const Admit unused_and_admitted = [&](std::uint32_t node, const Need& need) {
    return std::ranges::count(std::span(seats).subspan(kept), node, &Seat::node) == 0 && admit(node, need);
  };
  for (auto member = gang.members.begin(); member != gang.members.end();) {
    const auto next =
        gang.apart ? std::find_if(member, gang.members.end(), [&](const Need& n) { return n != *member; }) : member + 1;
    const auto count = static_cast<std::size_t>(next - member);
    if (!gang.apart && fleet.HasLikes(*member)) {
      ChooseLiked(fleet, *member, among, admit);
    } else {
      Choose(fleet, *member, count, among, gang.apart && seats.size() > kept ? unused_and_admitted : admit);
    }
    if (best_.size() < count) {
      GiveBack(fleet, seats, kept);
      return false;
    }
    for (const Ranked& chosen : std::span(best_).first(count)) {
      fleet.Take(seats.emplace_back(SeatOn(fleet, chosen.node, *member)));
    }
    member = next;
  }
  return true;
}

bool Placer::PlaceOnOneNode(Fleet& fleet, const Gang& gang, const Admit& admit, std::vector<Seat>& seats) {
  std::int64_t millicpus = 0;
  for (const Need& member : gang.members) {
    millicpus += member.millicpus;
  }
  const auto free = [&](std::uint32_t node) {
    return fleet[node].millicpus() >= millicpus ? fleet[node].free_milli() : -1;
  };
  return std::ranges::any_of(Roomy(fleet.size(), gang.gpu_milli(), free), [&](const std::uint32_t& node) {
    return PlaceAmong(fleet, gang, {&node, 1}, admit, seats);
  });
}

bool Placer::Place(Fleet& fleet, const Gang& gang, const Admit& admit, std::vector<Seat>& seats) {
  // What its members say they like counts for more than the closeness that we suppose them to want.
  const bool keeps_close = gang.members.size() > 1 && (gang.level != 0 || !fleet.HasLikes(gang.members[0]));
  if (keeps_close && !gang.apart && PlaceOnOneNode(fleet, gang, admit, seats)) {
    return true;
  }
  if (const Domains& domains = fleet.DomainsOf(gang); keeps_close && domains.size() > 1) {
    std::vector<std::int64_t> free(domains.size());
    for (std::uint32_t domain = 0; domain < free.size(); ++domain) {
      free[domain] = fleet.FreeMilliOfDomain(gang, domain);
    }
    for (const std::uint32_t domain : Roomy(free.size(), gang.gpu_milli(), [&](std::uint32_t i) { return free[i]; })) {
      if (!domains[domain].empty() && PlaceAmong(fleet, gang, domains[domain], admit, seats)) {
        return true;
      }
    }
  }
  return PlaceAmong(fleet, gang, {}, admit, seats);
}

}  // namespace unidle::placement
