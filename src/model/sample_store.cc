#include "model/sample_store.h"

#include <algorithm>
#include <string_view>

#include "base/varint.h"

namespace unidle {
namespace {

// Bounds what a cursor unpacks at once.
constexpr std::size_t kChunkBytes = 30'000;

}  // namespace

std::uint32_t SampleStore::AddTrack() {
  tracks_.emplace_back();
  return static_cast<std::uint32_t>(tracks_.size() - 1);
}

// A sample is the change in its time step (with a bit for "the tag changed"), the change in value, and then the tag.
void SampleStore::Add(std::uint32_t track, const Sample& sample) {
  Track& into = tracks_[track];
  const std::size_t before = into.open.size();
  const Duration step = sample.time - into.previous.time;
  const bool new_tag = sample.tag != into.previous.tag;
  PutVarint(Zigzag((step - into.previous_step).count()) * 2 + (new_tag ? 1 : 0), into.open);
  PutVarint(Zigzag(sample.value - into.previous.value), into.open);
  if (new_tag) {
    PutVarint(sample.tag, into.open);
  }
  into.previous = sample;
  into.previous_step = step;
  into.open_earliest = std::min(into.open_earliest, sample.time);
  into.extent.Include(sample.time);
  held_bytes_ += into.open.size() - before;
  if (into.open.size() > kChunkBytes) {
    Spill(into);
  }
  if (held_bytes_ > budget_bytes_) {
    for (Track& each : tracks_) {
      Spill(each);
    }
  }
}

void SampleStore::Spill(Track& track) {
  if (track.open.empty()) {
    return;
  }
  if (status_ && !file_.is_open()) {
    auto file = File::Temporary();
    if (file) {
      file_ = std::move(*file);
    } else {
      status_ = std::unexpected(file.error());
    }
  }
  if (const Status written = status_ ? file_.Write(track.open) : Status(); !written) {
    status_ = ExternalError("cannot hold telemetry in a temporary file (" + written.error().message + "); set TMPDIR");
  }
  track.spilled.push_back({track.open_earliest, file_bytes_, track.open.size()});
  file_bytes_ += track.open.size();
  held_bytes_ -= track.open.size();
  std::string().swap(track.open);
  track.open_earliest = kDistantFuture;
  track.previous = {};
  track.previous_step = {};
}

void SampleStore::Unpack(const Track& track, std::size_t chunk, std::vector<Sample>& samples) const {
  std::string stored;
  std::string_view bytes = track.open;
  if (chunk < track.spilled.size()) {
    stored.resize(track.spilled[chunk].bytes);
    if (status_) {
      status_ = file_.ReadAt(track.spilled[chunk].offset, stored);
    }
    bytes = status_ ? std::string_view(stored) : std::string_view();
  }
  Sample sample;
  Duration step{};
  while (!bytes.empty()) {
    const std::uint64_t head = TakeVarint(bytes);
    step += Duration{Unzigzag(head / 2)};
    sample.time += step;
    sample.value += Unzigzag(TakeVarint(bytes));
    if (head % 2 == 1) {
      sample.tag = static_cast<std::uint32_t>(TakeVarint(bytes));
    }
    samples.push_back(sample);
  }
}

SampleStore::Cursor::Cursor(const SampleStore& store, std::uint32_t track) : store_(&store), track_(track) {
  const Track& from = store.tracks_[track];
  for (std::size_t i = 0; i < from.spilled.size(); ++i) {
    unread_.emplace_back(from.spilled[i].earliest, i);
  }
  if (!from.open.empty()) {
    unread_.emplace_back(from.open_earliest, from.spilled.size());
  }
  std::ranges::sort(unread_, std::greater());
  Load();
}

void SampleStore::Cursor::Load() {
  samples_.erase(samples_.begin(), samples_.begin() + static_cast<std::ptrdiff_t>(at_));
  at_ = ready_ = 0;
  while (ready_ == 0 && !unread_.empty()) {
    // Doubling what is held keeps the total work near n log n when the chunks of a shuffled file all overlap.
    const std::size_t held = samples_.size();
    do {
      store_->Unpack(store_->tracks_[track_], unread_.back().second, samples_);
      unread_.pop_back();
    } while (!unread_.empty() && samples_.size() < 2 * held);
    if (!std::ranges::is_sorted(samples_, {}, &Sample::time)) {
      std::ranges::sort(samples_, {}, &Sample::time);
    }
    const Time horizon = unread_.empty() ? kDistantFuture : unread_.back().first;
    ready_ =
        static_cast<std::size_t>(std::ranges::lower_bound(samples_, horizon, {}, &Sample::time) - samples_.begin());
  }
}

}  // namespace unidle
