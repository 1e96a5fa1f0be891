#include "profile/collectives.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace unidle::profile {
namespace {

constexpr std::size_t kLeastRepeats = 3;

// The collectives of one kind that one rank issued in one step, in order.
using Series = std::vector<Collective*>;
using SeriesKey = std::pair<std::int32_t, std::uint32_t>;

std::map<SeriesKey, Series> SeriesOf(RankProfile& rank) {
  std::map<SeriesKey, Series> series;
  for (Collective& collective : rank.collectives) {
    if (collective.step && !collective.transfer) {
      series[{*collective.step, collective.kind}].push_back(&collective);
    }
  }
  return series;
}

// The series are equally long, and their nth members are the same operation.
void TakeShortest(const std::vector<Series>& alike) {
  for (std::size_t i = 0; i < alike[0].size(); ++i) {
    Nanos shortest = INT64_MAX;
    for (const Series& series : alike) {
      shortest = std::min(shortest, series[i]->time.length());
    }
    for (const Series& series : alike) {
      series[i]->transfer = shortest;
    }
  }
}

void MatchRanks(std::vector<RankProfile>& ranks) {
  struct Match {
    std::vector<Series> series;
    std::set<int> ranks;
    bool ambiguous = false;  // One rank came twice, so these are several runs.
  };
  std::map<std::tuple<SeriesKey, std::size_t, std::optional<int>>, Match> matches;
  for (RankProfile& rank : ranks) {
    for (auto& [key, series] : SeriesOf(rank)) {
      Match& match = matches[{key, series.size(), rank.world_size}];
      match.series.push_back(std::move(series));
      match.ambiguous |= rank.rank && !match.ranks.insert(*rank.rank).second;
    }
  }
  for (const auto& [key, match] : matches) {
    if (match.series.size() > 1 && !match.ambiguous) {
      TakeShortest(match.series);
    }
  }
  for (RankProfile& rank : ranks) {
    for (const Collective& collective : rank.collectives) {
      if (collective.transfer) {
        rank.waited_for_ranks += collective.time.length() - *collective.transfer;
        rank.wait_basis = RankProfile::WaitBasis::kRanks;
      }
    }
  }
}

// Repeats are known by their size where it was recorded, and else by their place in the step.
void MatchRepeats(RankProfile& rank) {
  std::map<std::pair<std::uint32_t, float>, std::pair<std::size_t, Nanos>> by_size;  // How many, and the shortest.
  for (const Collective& collective : rank.collectives) {
    if (collective.bytes > 0 && !collective.transfer) {
      auto& [count, shortest] = by_size.try_emplace({collective.kind, collective.bytes}, 0, INT64_MAX).first->second;
      ++count;
      shortest = std::min(shortest, collective.time.length());
    }
  }
  bool matched = false;
  for (Collective& collective : rank.collectives) {
    const auto repeats = by_size.find({collective.kind, collective.bytes});
    if (!collective.transfer && repeats != by_size.end() && repeats->second.first >= kLeastRepeats) {
      collective.transfer = repeats->second.second;
      matched = true;
    }
  }
  std::map<std::pair<std::uint32_t, std::size_t>, std::vector<Series>> by_place;
  for (auto& [key, series] : SeriesOf(rank)) {
    if (series[0]->bytes == 0) {
      by_place[{key.second, series.size()}].push_back(std::move(series));
    }
  }
  for (const auto& [key, alike] : by_place) {
    if (alike.size() >= kLeastRepeats) {
      TakeShortest(alike);
      matched = true;
    }
  }
  rank.wait_basis =
      std::max(rank.wait_basis, matched ? RankProfile::WaitBasis::kRepeats : RankProfile::WaitBasis::kNone);
}

// A collective waits first and then moves its data.
void Split(RankProfile& rank) {
  std::vector<Interval> transfers;
  std::vector<Interval> unmatched;
  for (const Collective& collective : rank.collectives) {
    const Interval time = collective.time;
    (collective.transfer ? transfers : unmatched)
        .push_back({time.to - collective.transfer.value_or(time.length()), time.to});
  }
  const Intervals not_transfer = rank.exposed.Without(Intervals::Of(std::move(transfers)));
  rank.causes[Cause::kTransfer] = rank.exposed.Length() - not_transfer.Length();
  rank.causes[Cause::kPeerWait] = not_transfer.Without(Intervals::Of(std::move(unmatched))).Length();
  rank.causes[Cause::kUnsplit] = not_transfer.Length() - rank.causes[Cause::kPeerWait];
}

}  // namespace

std::deque<Collective> ListCollectives(const RankView& view, const RankProfile& rank) {
  const Timeline& timeline = view.timeline;
  const auto hash = [](const std::string& text) { return static_cast<std::uint32_t>(std::hash<std::string>()(text)); };
  std::deque<Collective> collectives;
  const auto add = [&](Nanos at, bool in_trace, Collective collective) {
    if (const Step* step = view.steps.AtHostTime(at); in_trace && (step != nullptr || rank.steps.empty())) {
      collective.step = step == nullptr ? 0 : static_cast<std::int32_t>(step->number);
    }
    collective.launched = at;
    collectives.push_back(collective);
  };
  Memo traits(timeline.names, TraitsOfKernel);
  std::size_t index = 0;
  for (const GpuWork& work : timeline.work) {
    if (work.kind == WorkKind::kKernel && traits(work.name).is_collective) {
      const HostSpan* call = view.launches.Of(index).call;
      add(call != nullptr ? call->time.from : work.time.from, index >= view.launches.first_known(),
          {.time = work.time,
           .kind = hash(timeline.names[work.name]) ^ (hash(timeline.groups[work.group]) << 1U),
           .bytes = work.group != 0 ? work.size : 0});
    }
    ++index;
  }
  const bool has_kernels = !collectives.empty();
  for (const HostThread& thread : timeline.threads) {
    for (const HostSpan& span : thread.annotations) {
      if (!has_kernels && timeline.names[span.name].starts_with("gloo:")) {
        add(span.time.from, true, {.time = span.time, .kind = hash(timeline.names[span.name])});
      }
    }
  }
  std::ranges::sort(collectives, {},
                    [](const Collective& collective) { return std::pair(collective.launched, collective.time); });
  return collectives;
}

void SplitCollectives(std::vector<RankProfile>& ranks) {
  MatchRanks(ranks);
  for (RankProfile& rank : ranks) {
    MatchRepeats(rank);
    Split(rank);
  }
}

}  // namespace unidle::profile
