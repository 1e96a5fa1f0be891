#include "ledger/strays.h"

#include <algorithm>

#include "base/text.h"

namespace unidle {

void StrayTracker::Add(const Frame& frame, Span span, StrayReason reason) {
  if (!open_.empty()) {
    const bool lapsed = reason_ != StrayReason::kSampled && span.from - open_[0].second.covered_until() >= kIdleAfter;
    if (!lapsed && reason == StrayReason::kNone && reason_ == StrayReason::kBusy) {
      lull_.emplace_back(frame, span);
      return;
    }
    if (lapsed || reason != reason_ || (reason == StrayReason::kLabelled && frame.holders != holders_)) {
      Close();
    }
  }
  if (reason == StrayReason::kNone || span.empty()) {
    return;
  }
  if (open_.empty()) {
    Open(frame, span.from, reason);
  }
  for (const auto& [quiet, quiet_span] : lull_) {
    Feed(quiet, quiet_span);
  }
  lull_.clear();
  Feed(frame, span);
}

void StrayTracker::Open(const Frame& frame, Time from, StrayReason reason) {
  const Telemetry& telemetry = *history_->telemetry;
  const Device& device = telemetry.devices()[device_];
  reason_ = reason;
  // Where nothing tells of allocation, a card that was sampled throughout is held for its node's whole lifetime.
  const Span lifetime = history_->nodes[target_.node].lifetime;
  const bool throughout = reason == StrayReason::kSampled && lifetime.to != kDistantFuture &&
                          telemetry.cards()[device.card].devices.size() == 1 &&
                          lifetime.length() <= telemetry.Extent(device).length() + 3 * frame.interval;
  const Span held = throughout ? lifetime : Span{from, kDistantFuture};
  holders_ = reason == StrayReason::kLabelled ? frame.holders : std::vector{Telemetry::kNoHolder};
  for (const std::uint32_t index : holders_) {
    const Holder& holder = telemetry.holders()[index];
    Names& names = *history_->names;
    // Pods that share a card each show all of its activity, so it is split evenly among them.
    Run run{.id = holder.id,
            .start = held.from,
            .end = throughout ? held.to : Maybe<Time>(),
            .gpus = device.share / std::ssize(holders_),
            .node_count = 1,
            .name = AllDigits(holder.name) ? Name::kNone : names.Intern(holder.name),
            .account = names.Intern(holder.account),
            .gpu_model = names.Intern(telemetry.cards()[device.card].model),
            .kind = KindOf(holder.name),
            .origin = Origin::kTelemetry};
    history_->Place(run, std::vector{std::pair(target_.node, run.gpus)});
    target_.run = history_->runs.size();
    target_.selected = (*selected_)(run);
    open_.emplace_back(target_.run, Lane(target_, held));
    history_->runs.push_back(std::move(run));
  }
}

void StrayTracker::Feed(const Frame& frame, Span span) {
  for (auto& [run, lane] : open_) {
    lane.Add(frame, span, {.gpus = ToGpus(history_->runs[run].gpus)});
  }
}

void StrayTracker::Close() {
  for (auto& [run, lane] : open_) {
    lane.Close();
    history_->runs[run].end = history_->runs[run].end.value_or(lane.covered_until());
  }
  open_.clear();
  lull_.clear();
}

}  // namespace unidle
