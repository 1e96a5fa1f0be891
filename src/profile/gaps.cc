#include "profile/gaps.h"

#include <algorithm>
#include <map>
#include <queue>

#include "model/python_frame.h"
#include "profile/picture.h"

namespace unidle::profile {
namespace {

// From the end of a launch to the start of its kernel on an idle GPU, with room to spare.
constexpr Nanos kLaunchLatency = 50 * kMicrosecond;
// Kernels that are queued follow each other within this.
constexpr Nanos kKernelToKernel = 5 * kMicrosecond;
// An idle GPU starts what is queued, and ends a wait for it, well within this. If not, it runs what the trace lacks.
constexpr Nanos kUnseenWork = kMillisecond;
constexpr std::size_t kWitnesses = 32;

using Piece = HostActivity::Piece;

// A stretch that was charged to a cause, and the place on the host to look at for its name.
struct Witness {
  Nanos length;
  Nanos at;
  std::size_t thread;
  auto operator<=>(const Witness&) const = default;
};

class Charger {
 public:
  Charger(const RankView& view, const Intervals& busy, RankProfile& rank)
      : view_(view), busy_(busy), rank_(rank), painter_(rank.picture) {
    if (view.steps.marked) {
      Intervals all;
      Intervals steps;
      all.Append(rank.span);
      for (const Step& step : view.steps.steps) {
        steps.Append({step.host.from, step.time.to});
      }
      outside_ = all.Without(steps);
    }
  }

  void Run() {
    Nanos from = rank_.span.from;
    auto next = view_.timeline.work.begin();
    for (const Interval part : busy_.parts()) {
      while (next->time.from < part.from || next->time.empty()) {
        ++next;
      }
      ChargeGap({from, part.from}, static_cast<std::size_t>(next - view_.timeline.work.begin()));
      from = part.to;
    }
    ChargeGap({from, rank_.span.to}, std::nullopt);
    painter_.Finish();
    for (const Cause cause : kAllCauses) {
      if (rank_.causes[cause] * 100 >= rank_.span.length()) {
        rank_.culprits[cause] = CulpritOf(cause);
      }
    }
  }

 private:
  void ChargeGap(Interval gap, std::optional<std::size_t> next) {
    for (const Interval outside : outside_.Touching(gap)) {
      ChargeInSteps({gap.from, outside.from}, next);
      Add(outside.Within(gap), Cause::kOutsideSteps);
      gap.from = outside.to;
    }
    ChargeInSteps(gap, next);
  }

  // The host is to blame only until it has launched the work that ends the gap.
  void ChargeInSteps(Interval gap, std::optional<std::size_t> next) {
    if (gap.empty()) {
      return;
    }
    const Launches::Launch launch = next ? view_.launches.Of(*next) : Launches::Launch{};
    Nanos launched = gap.to;
    if (launch.call != nullptr) {
      launched = std::clamp(launch.call->time.to, gap.from, gap.to);
    } else if (next && *next > 0 && (*next < view_.launches.first_known() || gap.length() <= kKernelToKernel)) {
      launched = gap.from;
    }

    view_.host.Explain({gap.from, launched}, launch.call != nullptr ? launch.thread : view_.steps.thread,
                       [this](const Piece& piece) { Charge(piece); });
    const Nanos arrived = launched == gap.from ? launched : std::min(gap.to, launched + kLaunchLatency);
    if (arrived > launched) {
      Charge({{launched, arrived}, Cause::kLaunch, launch.thread});
    }
    Add({arrived, gap.to}, gap.to - arrived > kUnseenWork ? Cause::kHeldUp : Cause::kQueued);
  }

  // Had the host not waited, it would be ahead by the time that it waited. Until that lead is spent, a GPU that
  // idles for want of launches does so because of the wait.
  void Charge(Piece piece) {
    const std::deque<HostActivity::Block>& blocks = view_.host.blocks();
    for (; next_block_ < blocks.size() && blocks[next_block_].time.to <= piece.time.from; ++next_block_) {
      if (const Nanos waited = busy_.LengthWithin(blocks[next_block_].time); waited > lead_) {
        lead_ = waited;
        lead_block_ = &blocks[next_block_];
      }
    }
    const Nanos spent = std::min(lead_, piece.time.length());
    lead_ -= spent;
    if (piece.cause == Cause::kLaunch && spent > 0) {
      Add({piece.time.from, piece.time.from + spent}, lead_block_->cause);
      Remember(lead_block_->cause, {spent, lead_block_->time.from, lead_block_->thread});
      piece.time.from += spent;
    }
    if (piece.cause == Cause::kSynchronization && piece.time.length() > kUnseenWork && rank_.has_gpu_work()) {
      rank_.unseen += piece.time.length();
    }
    Add(piece.time, piece.cause);
    Remember(piece.cause, {piece.time.length(), piece.time.from + piece.time.length() / 2, piece.thread});
  }

  void Add(Interval time, Cause cause) {
    rank_.causes[cause] += time.length();
    painter_.Idle(time, cause);
  }

  void Remember(Cause cause, Witness witness) {
    auto& longest = witnesses_[cause];
    if (longest.size() < kWitnesses || witness.length > longest.top().length) {
      longest.push(witness);
      if (longest.size() > kWitnesses) {
        longest.pop();
      }
    }
  }

  // The outermost ATen operator, else the innermost annotation; and the innermost of the user's own lines.
  [[nodiscard]] Culprit At(const Witness& witness) const {
    const Timeline& timeline = view_.timeline;
    const HostThread& thread = timeline.threads[witness.thread];
    Culprit culprit;
    const auto take_site = [&](const HostSpan& span) {
      if (culprit.site.empty()) {
        culprit.site = timeline.names[timeline.details[span.detail].site];
      }
    };
    ForEachEnclosing(thread.operators, witness.at, 64, [&](const HostSpan& span) {
      if (timeline.names[span.name].starts_with("aten::") || culprit.name.empty()) {
        culprit.name = timeline.names[span.name];
      }
      take_site(span);
    });
    ForEachEnclosing(thread.calls, witness.at, 1, [&](const HostSpan& span) {
      culprit.name = culprit.name.empty() ? timeline.names[span.name] : culprit.name;
    });
    ForEachEnclosing(thread.annotations, witness.at, 256, [&](const HostSpan& span) {
      if (culprit.name.empty() && !timeline.names[span.name].starts_with("ProfilerStep")) {
        culprit.name = timeline.names[span.name];
      }
      take_site(span);
    });
    ForEachEnclosing(thread.frames, witness.at, 20'000, [&](const HostSpan& span) {
      if (culprit.site.empty() && RoleOfFrame(timeline.names[span.name]) == FrameRole::kUser) {
        culprit.site = SiteOfFrame(timeline.names[span.name], true);
      }
    });
    return culprit;
  }

  // A name counts if it has a third of the time of the longest stretches.
  Culprit CulpritOf(Cause cause) {
    std::map<std::string, Nanos> names;
    std::map<std::string, Nanos> sites;
    Nanos total = 0;
    for (auto& longest = witnesses_[cause]; !longest.empty() && !view_.timeline.threads.empty(); longest.pop()) {
      const Culprit culprit = At(longest.top());
      names[culprit.name] += longest.top().length;
      sites[culprit.site] += longest.top().length;
      total += longest.top().length;
    }
    const auto most = [&](const std::map<std::string, Nanos>& times) {
      const auto best = std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
      return best != times.end() && best->second * 3 >= total ? best->first : "";
    };
    return {most(names), most(sites)};
  }

  const RankView& view_;
  const Intervals& busy_;
  RankProfile& rank_;
  IdlePainter painter_;
  Intervals outside_;

  ByCause<std::priority_queue<Witness, std::vector<Witness>, std::greater<>>> witnesses_;
  std::size_t next_block_ = 0;
  Nanos lead_ = 0;
  const HostActivity::Block* lead_block_ = nullptr;
};

}  // namespace

void ChargeGaps(const RankView& view, const Intervals& busy, RankProfile& rank) { Charger(view, busy, rank).Run(); }

}  // namespace unidle::profile
