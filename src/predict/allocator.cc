#include "predict/allocator.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/amounts.h"
#include "base/escape.h"
#include "base/text.h"

namespace unidle::predict {
namespace {

// Doubles hold these whole numbers exactly, far past any device's size.
constexpr double kSmallestBlock = 512;
constexpr double kLargestSmall = kMebibyte;
constexpr double kSmallSegment = 2 * kMebibyte;
constexpr double kOwnSegmentFrom = 10 * kMebibyte;
constexpr int kNone = -1;

double RoundUp(double bytes, double unit) { return unit * std::ceil(bytes / unit); }

class Allocator {
 public:
  Allocator(const AllocatorSettings& settings, double capacity) : settings_(settings), capacity_(capacity) {}

  // The block, or kNone.
  int Take(double request) {
    const double size = RoundUp(request, kSmallestBlock);
    const bool small = size <= kLargestSmall;
    int found = BestFit(size, small);
    if (found == kNone) {
      const double segment =
          small ? kSmallSegment
                : (size < kOwnSegmentFrom ? settings_.large_segment_bytes : RoundUp(size, 2 * kMebibyte));
      if (reserved_ + segment > capacity_) {
        ReleaseEmptySegments();
      }
      if (reserved_ + segment > capacity_) {
        return kNone;
      }
      reserved_ += segment;
      found = Add({.address = next_address_, .size = segment, .small = small});
      next_address_ += segment;
    }
    const double rest = At(found).size - size;
    if (small ? rest >= kSmallestBlock : rest > kLargestSmall && !IsOversize(size)) {
      const int tail = Add({At(found).address + size, rest, found, At(found).next, small});
      if (At(tail).next != kNone) {
        At(At(tail).next).previous = tail;
      }
      At(found).next = tail;
      At(found).size = size;
      List(tail);
    }
    return found;
  }

  void Give(int block) {
    if (const int next = At(block).next; next != kNone && At(next).free) {
      Unlist(next);
      Absorb(block, next);
    }
    if (const int previous = At(block).previous; previous != kNone && At(previous).free) {
      Unlist(previous);
      Absorb(previous, block);
      block = previous;
    }
    List(block);
  }

  double SizeOf(int block) { return At(block).size; }
  [[nodiscard]] double reserved() const { return reserved_; }

 private:
  struct Block {
    double address = 0;
    double size = 0;
    int previous = kNone;  // In its segment.
    int next = kNone;
    bool small = false;
    bool free = false;
  };
  struct Entry {
    double size;
    double address;
    int block;
    auto operator<=>(const Entry&) const = default;
  };
  // Sorted. A pool holds hundreds of free blocks, for which a vector beats a tree.
  using Pool = std::vector<Entry>;

  Block& At(int block) { return blocks_[static_cast<std::size_t>(block)]; }
  Pool& PoolOf(bool small) { return small ? small_ : large_; }
  [[nodiscard]] bool IsOversize(double size) const { return size >= settings_.max_split_bytes.value_or(INFINITY); }

  int Add(const Block& block) {
    blocks_.push_back(block);
    return static_cast<int>(blocks_.size() - 1);
  }

  void List(int block) {
    Pool& pool = PoolOf(At(block).small);
    const Entry entry{At(block).size, At(block).address, block};
    pool.insert(std::ranges::lower_bound(pool, entry), entry);
    At(block).free = true;
  }

  void Unlist(int block) {
    Pool& pool = PoolOf(At(block).small);
    pool.erase(std::ranges::lower_bound(pool, Entry{At(block).size, At(block).address, block}));
    At(block).free = false;
  }

  void Absorb(int first, int second) {
    At(first).size += At(second).size;
    At(first).next = At(second).next;
    if (At(first).next != kNone) {
      At(At(first).next).previous = first;
    }
  }

  int BestFit(double size, bool small) {
    Pool& pool = PoolOf(small);
    const auto fit = std::ranges::lower_bound(pool, size, {}, &Entry::size);
    // An oversize block serves only a request that nearly fills it.
    if (fit == pool.end() ||
        (IsOversize(fit->size) && (!IsOversize(size) || fit->size >= size + settings_.large_segment_bytes))) {
      return kNone;
    }
    const int block = fit->block;
    pool.erase(fit);
    At(block).free = false;
    return block;
  }

  void ReleaseEmptySegments() {
    for (Pool* pool : {&small_, &large_}) {
      std::erase_if(*pool, [&](const Entry& entry) {
        const bool whole = At(entry.block).previous == kNone && At(entry.block).next == kNone;
        reserved_ -= whole ? entry.size : 0;
        return whole;
      });
    }
  }

  const AllocatorSettings& settings_;
  double capacity_;
  double reserved_ = 0;
  double next_address_ = 0;
  std::vector<Block> blocks_;

  Pool small_;
  Pool large_;
};

}  // namespace

Result<AllocatorSettings> AllocatorSettings::Parse(std::string_view text) {
  AllocatorSettings settings;
  for (const std::string_view option : SplitOutsideBrackets(text, ',')) {
    const std::string_view key = Trim(Cut(option, ':').first);
    const std::string_view value = Trim(Cut(option, ':').second);
    const double mib = ParseNumber(value).value_or(0);
    const bool is_size = IsOneOf(key, {"max_split_size_mb", "large_segment_size_mb"});
    if ((!key.empty() && value.empty()) || (is_size && (mib <= 10 || mib > 1e9)) ||
        (key == "expandable_segments" && !IsOneOf(value, {"True", "False"}))) {
      return InputError("allocator option " + Quoted(option) +
                        ": write expandable_segments:True, or a size such as max_split_size_mb:512");
    }
    if (key == "expandable_segments") {
      settings.expandable_segments = value == "True";
    } else if (key == "max_split_size_mb") {
      settings.max_split_bytes = mib * kMebibyte;
    } else if (key == "large_segment_size_mb") {
      settings.large_segment_bytes = mib * kMebibyte;
    }
  }
  return settings;
}

std::optional<Peaks> Replay(const MemoryTrace& trace, const AllocatorSettings& settings,
                            std::optional<double> capacity) {
  Allocator allocator(settings, capacity.value_or(INFINITY));
  std::vector<int> blocks(trace.tensors.size(), kNone);
  Peaks now;
  Peaks peaks;
  for (const MemoryTrace::Id event : trace.events) {
    const auto id = static_cast<std::size_t>(event < 0 ? ~event : event);
    const MemoryTrace::Tensor& tensor = trace.tensors[id];
    if (tensor.bytes <= 0) {
      continue;
    }
    double size = RoundUp(tensor.bytes, kSmallestBlock);
    if (!settings.expandable_segments) {
      blocks[id] = event >= 0 ? allocator.Take(tensor.bytes) : blocks[id];
      if (blocks[id] == kNone) {
        return std::nullopt;
      }
      size = allocator.SizeOf(blocks[id]);
      if (event < 0) {
        allocator.Give(blocks[id]);
      }
    }
    now.allocated += event < 0 ? -size : size;
    now.parts[static_cast<std::size_t>(tensor.part)] += event < 0 ? -size : size;
    if (now.allocated > peaks.allocated) {
      peaks.allocated = now.allocated;
      peaks.parts = now.parts;
    }
    peaks.reserved = std::max(peaks.reserved, allocator.reserved());
  }
  if (settings.expandable_segments) {
    // Free pages are unmapped when memory runs short, so only the parts of pages around live blocks are lost.
    peaks.reserved = RoundUp(peaks.allocated * 1.01, settings.large_segment_bytes) + kSmallSegment;
  }
  return peaks.reserved > capacity.value_or(INFINITY) ? std::nullopt : std::optional(peaks);
}

}  // namespace unidle::predict
