#include "formats/slurm/resources.h"

#include <algorithm>

#include "base/amounts.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace unidle::slurm {
namespace {

// The power of 1,024 that a suffix stands for.
std::optional<double> Magnitude(char suffix) {
  const std::size_t power = std::string_view("kmgtp").find(ToLower(suffix));
  if (power == std::string_view::npos) {
    return std::nullopt;
  }
  return static_cast<double>(std::uint64_t{1} << (10 * (power + 1)));
}

// Without --noconvert, Slurm writes 2048 as 2K.
std::optional<double> ParseCount(std::string_view text) {
  const auto number = ParseWithSuffix(text);
  if (!number || number->first < 0 || number->second.size() > 1) {
    return std::nullopt;
  }
  const auto factor = number->second.empty() ? 1.0 : Magnitude(number->second[0]);
  if (!factor || number->first * *factor > 1e8) {
    return std::nullopt;
  }
  return number->first * *factor;
}

Parsed<void> AddGres(std::string_view key, std::string_view value, Tres& tres) {
  const auto [name, type] = Cut(key, ':');
  if (name != "gpu" && name != "shard" && name != "mps") {
    return {};
  }
  const auto count = ParseCount(value);
  if (!count || *count > limits::kGpusPerRecord) {
    return Unreadable("a GPU count is not a number in range", value);
  }
  if (name != "gpu") {
    double& total = name == "shard" ? tres.shards : tres.mps;
    total = std::max(total, *count);
  } else if (type.empty()) {
    tres.untyped_gpus = count;
  } else {
    tres.typed_gpus.push_back({type, *count});
  }
  return {};
}

// "IDX:0,2-3", or for shards and MPS the use of each GPU in turn: "0/4,2/4".
void ReadDetail(std::string_view detail, Gres& gres) {
  if (detail.starts_with("IDX:")) {
    gres.indexes = ParseIndexes(detail.substr(4)).value_or(std::vector<int>());
  } else if (detail.contains('/')) {
    int index = 0;
    for (const std::string_view part : Split(detail, ',')) {
      if (ParseNumber(Cut(part, '/').first) > 0) {
        gres.indexes.push_back(index);
      }
      ++index;
    }
  }
}

}  // namespace

bool IsBlank(std::string_view value) {
  if (value.empty()) {
    return true;
  }
  return !IsDigit(value[0]) && IsOneOf(value, {"Unknown", "None", "N/A", "n/a", "(null)", "None assigned"});
}

double Tres::gpus() const {
  double typed = 0;
  for (const TypedCount& entry : typed_gpus) {
    typed += entry.count;
  }
  return untyped_gpus.value_or(typed);
}

std::optional<double> ParseMemoryMib(std::string_view text) {
  const auto number = ParseWithSuffix(text);
  if (!number || number->first < 0 || number->first > 1e15) {
    return std::nullopt;
  }
  if (number->second.empty() || number->second == "+") {
    return number->first;
  }
  const auto bytes = Magnitude(number->second[0]);
  return bytes ? std::optional(number->first * *bytes / kMebibyte) : std::nullopt;
}

Parsed<Tres> ParseTres(std::string_view text) {
  Tres tres;
  if (IsBlank(text)) {
    return tres;
  }
  tres.cut = text.ends_with('+');
  while (!text.empty()) {
    const auto [entry, rest] = Cut(text, ',');
    text = rest;
    if (tres.cut && rest.empty()) {
      break;
    }
    const auto [key, value] = Cut(entry, '=');
    if (value.empty()) {
      return Unreadable("a TRES list has an entry with no count", entry);
    }
    if (key == "cpu") {
      tres.cpus = ParseCount(value);
    } else if (key == "mem") {
      tres.memory_mib = ParseMemoryMib(value);
    } else if (key == "node") {
      tres.nodes = ParseCount(value);
    } else if (key.starts_with("gres/")) {
      UNIDLE_TRY(AddGres(key.substr(5), value, tres));
    }
  }
  return tres;
}

std::optional<std::vector<int>> ParseIndexes(std::string_view text) {
  constexpr std::int64_t kHighestIndex = 1023;
  std::vector<int> indexes;
  for (const std::string_view part : Split(text, ',')) {
    const auto [low, high] = part.contains('-') ? Cut(part, '-') : std::pair(part, part);
    const auto first = ParseInteger(Trim(low));
    const auto last = ParseInteger(Trim(high));
    if (!first || !last || *first > *last || *last > kHighestIndex || std::ssize(indexes) > kHighestIndex) {
      return std::nullopt;
    }
    for (auto index = *first; index <= *last; ++index) {
      indexes.push_back(static_cast<int>(index));
    }
  }
  return indexes;
}

Parsed<std::vector<Gres>> ParseGres(std::string_view text) {
  std::vector<Gres> list;
  if (IsBlank(text)) {
    return list;
  }
  for (std::string_view entry : SplitOutsideBrackets(text, ',')) {
    entry = Trim(entry);
    if (entry.starts_with("gres:") || entry.starts_with("gres/")) {
      entry.remove_prefix(5);
    }
    Gres gres{.name = entry.substr(0, entry.find_first_of(":=(")), .count = 1};
    if (!IsOneOf(gres.name, {"gpu", "shard", "mps"})) {
      continue;
    }
    if (std::ranges::count(entry, '(') != std::ranges::count(entry, ')') || entry.ends_with('+') ||
        entry.ends_with(':')) {
      return Unreadable("a GRES value is cut short; widen its column", entry);
    }
    std::string_view rest = entry.substr(gres.name.size());
    if (rest.starts_with(":(null)")) {
      rest.remove_prefix(7);
    }
    const auto [head, detail] = Cut(rest, '(');
    ReadDetail(Cut(detail, ')').first, gres);
    if (!head.empty()) {
      const std::size_t last = head.find_last_of(":=");
      const auto count = ParseCount(head.substr(last + 1));
      gres.count = count.value_or(1);
      gres.type = count ? head.substr(1, std::max<std::size_t>(last, 1) - 1) : head.substr(1);
    }
    if (gres.count > limits::kGpusPerRecord) {
      return Unreadable("a GPU count is not a number in range", entry);
    }
    list.push_back(std::move(gres));
  }
  return list;
}

Tres ToTres(const std::vector<Gres>& gres, double nodes) {
  Tres tres;
  for (const Gres& entry : gres) {
    const double count = std::min(entry.count * nodes, limits::kGpusPerRecord);
    if (entry.name == "gpu") {
      tres.untyped_gpus = tres.untyped_gpus.value_or(0) + count;
      if (!entry.type.empty()) {
        tres.typed_gpus.push_back({entry.type, count});
      }
    } else {
      (entry.name == "shard" ? tres.shards : tres.mps) += count;
    }
  }
  return tres;
}

GpuUnits PhysicalGpus(const Tres& tres) {
  GpuUnits units = ToUnits(tres.gpus());
  for (const TypedCount& entry : tres.typed_gpus) {
    if (const auto profile = FindMigProfile(entry.type)) {
      units -= ToUnits(entry.count * ToGpus(kGpu - profile->share()));
    }
  }
  return std::max<GpuUnits>(units, 0);
}

}  // namespace unidle::slurm
