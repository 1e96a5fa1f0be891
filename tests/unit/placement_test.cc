#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "placement/ceiling.h"
#include "placement/placer.h"
#include "placement/shortage.h"
#include "random_cluster.h"

namespace unidle::placement {
namespace {

const Admit kAnywhere = [](std::uint32_t, const Need&) { return true; };

Need Instance(MigShape shape) { return {.gpus = 1, .milli = RuleOf(shape).milli(), .mig = shape}; }
Need Cards(int count) { return {.gpus = count, .milli = kWhole}; }

// How many of the instances one card takes, in this order.
std::size_t Cut(int card_slices, const std::vector<MigShape>& shapes) {
  Fleet fleet({{.gpus = 1, .mig_slices = card_slices}});
  Placer placer(Policy::kTightest, Search::kEveryNode);
  std::vector<Seat> seats;
  for (const MigShape shape : shapes) {
    placer.Place(fleet, {{Instance(shape)}}, kAnywhere, seats);
  }
  return seats.size();
}

TEST(Mig, FollowsTheSlotRules) {
  using enum MigShape;
  EXPECT_EQ(Cut(7, std::vector(8, k1g)), 7);
  EXPECT_EQ(Cut(7, std::vector(5, k1gDouble)), 4);
  EXPECT_EQ(Cut(7, std::vector(4, k2g)), 3);
  EXPECT_EQ(Cut(7, {k3g, k3g, k1g}), 2);  // One slice is free, and no memory.
  EXPECT_EQ(Cut(7, {k3g, k4g}), 2);       // Only if the 3g goes to the upper half.
  EXPECT_EQ(Cut(7, {k1g, k2g, k4g}), 3);
  EXPECT_EQ(Cut(7, {k4g, k4g}), 1);
  EXPECT_EQ(Cut(7, {k1g, k7g}), 1);
  EXPECT_EQ(Cut(4, {k1gOfFour, k2gOfFour, k1gOfFour, k1gOfFour}), 3);
  EXPECT_EQ(Cut(4, {k1g}), 0);
  EXPECT_EQ(Cut(0, {k1g}), 0);
}

TEST(Fragmentation, IsThePapersMeasure) {
  Fleet fleet({{.millicpus = 4000, .gpus = 2}});
  fleet.Take({.need = {.gpus = 1, .milli = 700}, .cards = {0}});
  const Fragmentation measure(fleet, {{{.gpus = 1, .milli = 500}, 0.4},
                                      {{.gpus = 1, .milli = 200}, 0.1},
                                      {Cards(2), 0.2},
                                      {{.millicpus = 8000, .gpus = 1, .milli = 200}, 0.2},
                                      {{.millicpus = 1000}, 0.1}});
  EXPECT_NEAR(measure.Of(fleet[0]), 0.4 * 300 + (0.2 + 0.2 + 0.1) * 1300, 1e-9);
}

TEST(Ceiling, PairsWhatCanBePaired) {
  const auto of = [](const std::vector<int>& shares) {
    std::vector<Need> needs;
    std::ranges::transform(shares, std::back_inserter(needs),
                           [](int milli) { return Need{.gpus = 1, .milli = milli}; });
    return Ceiling(needs).value_or(-1);
  };
  EXPECT_NEAR(of({600, 400}), 1, 1e-9);
  EXPECT_NEAR(of({600, 1000}), 0.8, 1e-9);
  EXPECT_NEAR(of({600, 600, 400, 300}), 1.9 / 2, 1e-9);
  EXPECT_NEAR(of({300}), 0.9, 1e-9);
  EXPECT_EQ(of({}), -1);
}

TEST(Placer, KeepsAGangOnOneNodeThenInOneRack) {
  Fleet fleet({{.gpus = 2, .rack = 0},
               {.gpus = 4, .rack = 1},
               {.gpus = 2, .rack = 2},
               {.gpus = 2, .rack = 2},
               {.gpus = 2, .rack = 3}});
  Placer placer(Policy::kTightest, Search::kEveryNode);
  const auto nodes = [&] {
    std::vector<Seat> seats;
    placer.Place(fleet, {{Cards(2), Cards(2)}}, kAnywhere, seats);
    std::multiset<std::uint32_t> taken;
    std::ranges::transform(seats, std::inserter(taken, taken.end()), &Seat::node);
    return std::vector(taken.begin(), taken.end());
  };
  EXPECT_EQ(nodes(), (std::vector<std::uint32_t>{1, 1}));
  EXPECT_EQ(nodes(), (std::vector<std::uint32_t>{2, 3}));
  EXPECT_EQ(nodes(), (std::vector<std::uint32_t>{0, 4}));
  EXPECT_TRUE(nodes().empty());
}

TEST(Shortage, NamesWhatIsShort) {
  Fleet fleet({{8000, 100, 2}, {8000, 100, 2}});
  const auto why = [&](Need need) { return WhyNoRoom(fleet, {{need}}); };
  fleet.Take({0, {6000, 80, 1, kWhole}, {0}});
  fleet.Take({1, {6000, 80, 1, kWhole}, {0}});
  EXPECT_EQ(why(Cards(3)), Shortage::kNoSuchNodes);
  EXPECT_EQ(why(Cards(2)), Shortage::kFragmented);
  EXPECT_EQ(why({4000, 0, 1, kWhole}), Shortage::kCpus);
  EXPECT_EQ(why({0, 50, 1, kWhole}), Shortage::kMemory);
  fleet.SetOpen(0, false);
  EXPECT_EQ(why(Cards(2)), Shortage::kGpus);
  fleet.SetOpen(1, false);
  EXPECT_EQ(why(Cards(1)), Shortage::kNodesDown);
}

// The best node by a plain scan, with nothing remembered.
std::optional<std::uint32_t> Scan(const Fleet& fleet, const Rater& rater, const Need& need) {
  Ranked best;
  for (std::uint32_t node = 0; node < fleet.size(); ++node) {
    if (fleet.Fits(node, need)) {
      best = std::min(best, {rater.Rate(fleet[node], need).cost, node});
    }
  }
  return best.cost == kUnfit ? std::nullopt : std::optional(best.node);
}

void PlaceAndRemove(Policy policy, Search search, Random& random) {
  Fleet fleet = testing::RandomFleet(random);
  Placer placer(policy, search);
  const bool exact = search == Search::kEveryNode && policy != Policy::kRandom && policy != Policy::kUnidle;
  std::vector<Seat> seats;
  for (int step = 0; step < 60; ++step) {
    if (!seats.empty() && random.Below(4) == 0) {
      std::swap(seats[random.Below(seats.size())], seats.back());
      fleet.Give(seats.back());
      seats.pop_back();
    }
    fleet.SetOpen(static_cast<std::uint32_t>(random.Below(fleet.size())), random.Below(8) != 0);
    const Need need = testing::RandomNeed(random, fleet);
    placer.rater().Observe(fleet, need);
    const std::optional<std::uint32_t> want = Scan(fleet, placer.rater(), need);
    ASSERT_EQ(placer.Place(fleet, {{need}}, kAnywhere, seats), want.has_value());
    ASSERT_TRUE(!want || !exact || seats.back().node == *want);
    ASSERT_EQ(testing::FindExcess(fleet, seats), "");
  }
}

TEST(PlacerProperty, RefusesNothingThatFitsAndAgreesWithAScan) {
  for (std::uint64_t seed = 0; seed < 15; ++seed) {
    for (std::size_t policy = 0; policy < kPolicyNames.size(); ++policy) {
      for (const Search search : {Search::kEveryNode, Search::kShortlist}) {
        SCOPED_TRACE(std::string(kPolicyNames[policy]) + " " + std::to_string(seed));
        Random random(seed);
        PlaceAndRemove(static_cast<Policy>(policy), search, random);
      }
    }
  }
}

TEST(RankingKeys, GiveANeedItsOwnOnlyWhereThatPays) {
  Fleet fleet(std::vector<MachineSpec>(1000, {.gpus = 8}));
  const Need often{.millicpus = 12'000, .gpus = 1, .milli = kWhole};
  const Need seldom{.millicpus = 9000, .gpus = 1, .milli = kWhole};
  RankingKeys keys;
  for (std::uint32_t change = 1; change <= 5000; ++change) {
    fleet.Touch(change % fleet.size());
    keys.NoteDetour(fleet, often, 100);
    keys.NoteDetour(fleet, seldom, change % 500 == 0 ? 100 : 0);
  }
  EXPECT_EQ(keys.For(often), often);
  EXPECT_EQ(keys.For(seldom), Coarse(seldom));
}

TEST(Placer, ChoosesAlikeOnceItHasLearntToPassOverStrandedNodes) {
  for (const Policy policy : {Policy::kTightest, Policy::kSpread}) {
    Fleet fleet(std::vector<MachineSpec>(150, {.millicpus = 32'000, .gpus = 8}));
    Placer practised(policy, Search::kShortlist);
    Random random(1);
    std::vector<Seat> seats;
    for (int step = 0; step < 400; ++step) {
      const Gang gang{{{.millicpus = 12'000, .gpus = 1 << random.Below(3), .milli = kWhole}}};
      Fleet copy = fleet;
      std::vector<Seat> want;
      const bool fits = Placer(policy, Search::kShortlist).Place(copy, gang, kAnywhere, want);
      ASSERT_EQ(practised.Place(fleet, gang, kAnywhere, seats), fits);
      ASSERT_TRUE(!fits || seats.back().node == want[0].node) << step;
    }
  }
}

TEST(RankingProperty, AscendsAsASortWould) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    Random random(seed);
    Fleet fleet = testing::RandomFleet(random);
    std::vector<double> costs(fleet.size());
    Ranking ranking;
    for (int step = 0; step < 40; ++step) {
      const auto changed = static_cast<std::uint32_t>(random.Below(fleet.size()));
      costs[changed] = random.Below(5) == 0 ? kUnfit : static_cast<double>(random.Below(4));
      fleet.Touch(changed);
      if (random.Below(2) == 0) {
        continue;
      }
      ranking.Refresh(fleet, [&](std::uint32_t node) { return costs[node]; });
      std::vector<Ranked> got;
      ranking.Ascend(fleet.KindsIn(kEverywhere), [&](Ranked ranked) { return got.emplace_back(ranked).cost < kUnfit; });
      std::set<Ranked> want;
      for (std::uint32_t node = 0; node < fleet.size(); ++node) {
        want.insert({costs[node], node});
      }
      std::erase_if(want, [](Ranked ranked) { return ranked.cost == kUnfit; });
      ASSERT_TRUE(std::ranges::equal(got, want)) << seed;
    }
  }
}

}  // namespace
}  // namespace unidle::placement
