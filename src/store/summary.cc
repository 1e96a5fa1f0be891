#include "store/summary.h"

#include <zlib.h>

#include <algorithm>
#include <map>

#include "base/varint.h"

namespace unidle::store {
namespace {

constexpr std::size_t kMostBytes = std::size_t{16} << 20U;

// The stored number of each metric is its place here.
constexpr std::array kMetrics = {Metric::kGpuUtil,       Metric::kEngineActive,  Metric::kSmActive,
                                 Metric::kSmOccupancy,   Metric::kTensorActive,  Metric::kDramActive,
                                 Metric::kMemoryUsedMib, Metric::kMemoryFreeMib, Metric::kMemoryTotalMib,
                                 Metric::kPowerW,        Metric::kPowerLimitW,   Metric::kEnergyJ,
                                 Metric::kXid,           Metric::kEccErrors,     Metric::kOther};
static_assert(kMetrics.size() == kMetricCount);

constexpr std::array kColumns = {&Point::value, &Point::samples, &Point::holders};

// No count can be more than the bytes that are left.
std::size_t TakeCount(std::string_view& in) {
  const std::uint64_t count = TakeVarint(in);
  return std::min<std::size_t>(count, in.size());
}

std::int64_t TakeChange(std::string_view& in, std::int64_t before) {
  constexpr std::int64_t kMost = std::int64_t{1} << 50U;
  return std::clamp(before + Unzigzag(std::min<std::uint64_t>(TakeVarint(in), 4 * kMost)), -kMost, kMost);
}

void PutPoints(const std::vector<Point>& points, std::string& out) {
  PutVarint(points.size(), out);
  Point before{.samples = 0};
  for (const Point& point : points) {
    PutVarint(Zigzag((point.time - std::exchange(before.time, point.time)).count()), out);
  }
  for (std::int64_t Point::* column : kColumns) {
    for (const Point& point : points) {
      PutVarint(Zigzag(point.*column - std::exchange(before.*column, point.*column)), out);
    }
  }
}

std::vector<Point> TakePoints(std::string_view& in) {
  std::vector<Point> points(TakeCount(in));
  Point before{.samples = 0};
  for (Point& point : points) {
    point.time = before.time = Duration{TakeChange(in, before.time.count())};
  }
  for (std::int64_t Point::* column : kColumns) {
    for (Point& point : points) {
      point.*column = before.*column = TakeChange(in, before.*column);
    }
  }
  return points;
}

}  // namespace

double QuantumOf(Metric metric) {
  if (IsRatio(metric)) {
    return 1e-4;
  }
  return metric == Metric::kPowerW ? 0.1 : 1;
}

Duration StepOf(Metric metric, Duration step) {
  // The ledger follows a slower metric across at most five minutes.
  constexpr Duration kSlowest = std::chrono::minutes{4};
  // A longer step's most memory would be laid to the run before or after too.
  const bool is_fine =
      metric <= Metric::kSmActive || metric == Metric::kMemoryUsedMib || metric == Metric::kMemoryFreeMib;
  return is_fine ? step : step * std::clamp<std::int64_t>(kSlowest / step, 1, 4);
}

std::int64_t Summary::IndexOf(const Holders& wanted) {
  auto found = std::ranges::find(holders, wanted);
  if (found == holders.end()) {
    found = holders.insert(found, wanted);
  }
  return found - holders.begin();
}

void Summary::Merge(const Summary& newer, Duration step) {
  for (std::size_t metric = 0; metric < kMetricCount; ++metric) {
    const Duration length = StepOf(static_cast<Metric>(metric), step);
    std::map<std::int64_t, std::vector<Point>> steps;
    for (const Point& point : points[metric]) {
      steps[point.time / length].push_back(point);
    }
    for (Point point : newer.points[metric]) {
      std::vector<Point>& known = steps[point.time / length];
      std::int64_t samples = 0;
      for (const Point& each : known) {
        samples += each.samples;
      }
      point.holders = IndexOf(newer.holders[static_cast<std::size_t>(point.holders)]);
      // An exporter that names no job does not erase the name that another gave.
      if (point.holders == 0 && known.size() == 1) {
        point.holders = known[0].holders;
      }
      if (point.samples >= samples) {
        known.assign(1, point);
      } else if (known.size() == 1 && known[0].holders == 0) {
        known[0].holders = point.holders;
      }
    }
    points[metric].clear();
    for (const auto& [index, known] : steps) {
      points[metric].insert(points[metric].end(), known.begin(), known.end());
    }
  }
}

std::string Summary::Pack() const {
  std::string plain;
  PutVarint(holders.size(), plain);
  for (const Holders& set : holders) {
    PutVarint(set.size(), plain);
    for (const auto& [account, name] : set) {
      PutText(account, plain);
      PutText(name, plain);
    }
  }
  for (const Metric metric : kMetrics) {
    PutPoints(points[static_cast<std::size_t>(metric)], plain);
  }
  std::string packed;
  PutVarint(plain.size(), packed);
  const std::size_t head = packed.size();
  uLongf size = compressBound(plain.size());
  packed.resize(head + size);
  if (compress2(reinterpret_cast<Bytef*>(&packed[head]), &size, reinterpret_cast<const Bytef*>(plain.data()),
                plain.size(), Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();  // With room for the worst case, nothing else can fail.
  }
  packed.resize(head + size);
  return packed;
}

std::optional<Summary> Summary::Unpack(std::string_view bytes) {
  uLongf size = TakeVarint(bytes);
  std::string plain(std::min<std::size_t>(size, kMostBytes), '\0');
  if (size > kMostBytes || uncompress(reinterpret_cast<Bytef*>(plain.data()), &size,
                                      reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != Z_OK) {
    return std::nullopt;
  }
  std::string_view in = plain;
  Summary summary{.holders = std::vector<Holders>(TakeCount(in))};
  for (Holders& set : summary.holders) {
    for (std::size_t left = TakeCount(in); left > 0 && !in.empty(); --left) {
      const std::string_view account = TakeText(in);
      set.emplace_back(account, TakeText(in));
    }
  }
  for (const Metric metric : kMetrics) {
    std::vector<Point>& points = summary.points[static_cast<std::size_t>(metric)] = TakePoints(in);
    if (std::ranges::any_of(points, [&](const Point& point) {
          return point.holders < 0 || point.holders >= std::ssize(summary.holders) || point.time < Duration() ||
                 point.time >= kSummaryLength;
        })) {
      return std::nullopt;
    }
  }
  return summary;
}

}  // namespace unidle::store
