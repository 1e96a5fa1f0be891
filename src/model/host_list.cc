#include "model/host_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/input_limits.h"
#include "base/text.h"

namespace unidle {
namespace {

constexpr std::size_t kLongestName = 255;

struct Range {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::size_t width = 0;
};

// Literal text and the numbers that follow it, if any.
struct Segment {
  std::string_view text;
  std::vector<Range> ranges;
};

struct Pattern {
  std::vector<Segment> segments;
  std::size_t count = 1;
};

std::unexpected<Error> TooMany() {
  return InputError(fmt::format("a host list expands past the limit of {} names", limits::kHostsPerList));
}

Result<Pattern> ParsePattern(std::string_view text) {
  Pattern pattern;
  std::size_t name_length = 0;
  while (!text.empty()) {
    const auto [literal, after] = Cut(text, '[');
    const bool bracketed = literal.size() < text.size();
    if (literal.contains(']') || (bracketed && !after.contains(']'))) {
      return InputError("a host list has unmatched brackets");
    }
    const auto [inside, rest] = Cut(after, ']');
    Segment segment{literal, {}};
    std::size_t count = 0;
    for (const std::string_view part : bracketed ? Split(inside, ',') : std::vector<std::string_view>()) {
      const auto [low, high] = part.contains('-') ? Cut(part, '-') : std::pair(part, part);
      if (!AllDigits(low) || !AllDigits(high)) {
        return InputError("a host list has a range that is not numeric");
      }
      if (low.size() > 15 || high.size() > 15) {
        return TooMany();
      }
      const Range range{ParseInteger(low).value_or(0), ParseInteger(high).value_or(0), low.size()};
      if (range.last < range.first) {
        return InputError("a host list has a range that runs backwards");
      }
      count += static_cast<std::size_t>(range.last - range.first + 1);
      if (count > limits::kHostsPerList) {
        return TooMany();
      }
      segment.ranges.push_back(range);
    }
    pattern.count *= std::max<std::size_t>(count, 1);
    name_length += literal.size() + 1;
    if (pattern.count > limits::kHostsPerList) {
      return TooMany();
    }
    if (name_length > kLongestName) {
      return InputError("a host name is over 255 characters");
    }
    pattern.segments.push_back(std::move(segment));
    text = rest;
  }
  return pattern;
}

Result<std::vector<Pattern>> ParseList(std::string_view list) {
  std::vector<Pattern> patterns;
  std::size_t count = 0;
  for (const std::string_view item : SplitOutsideBrackets(list, ',')) {
    if (Trim(item).empty()) {
      continue;
    }
    Pattern pattern = UNIDLE_TRY(ParsePattern(Trim(item)));
    count += pattern.count;
    if (count > limits::kHostsPerList) {
      return TooMany();
    }
    patterns.push_back(std::move(pattern));
  }
  return patterns;
}

void Expand(const Pattern& pattern, std::size_t at, const std::string& prefix, std::vector<std::string>& hosts) {
  if (at == pattern.segments.size()) {
    hosts.push_back(prefix);
    return;
  }
  const Segment& segment = pattern.segments[at];
  if (segment.ranges.empty()) {
    Expand(pattern, at + 1, prefix + std::string(segment.text), hosts);
  }
  for (const Range& range : segment.ranges) {
    for (std::int64_t number = range.first; number <= range.last; ++number) {
      Expand(pattern, at + 1, fmt::format("{}{}{:0{}}", prefix, segment.text, number, range.width), hosts);
    }
  }
}

}  // namespace

Result<std::size_t> CountHosts(std::string_view list) {
  const auto plain = [](char c) { return c != '[' && c != ']' && c != ','; };
  if (list.size() < kLongestName && std::ranges::all_of(list, plain)) {
    return list.empty() ? 0 : 1;
  }
  const std::vector<Pattern> patterns = UNIDLE_TRY(ParseList(list));
  std::size_t count = 0;
  for (const Pattern& pattern : patterns) {
    count += pattern.count;
  }
  return count;
}

Result<std::vector<std::string>> ExpandHostList(std::string_view list) {
  const std::vector<Pattern> patterns = UNIDLE_TRY(ParseList(list));
  std::vector<std::string> hosts;
  for (const Pattern& pattern : patterns) {
    Expand(pattern, 0, "", hosts);
  }
  return hosts;
}

std::string CompressHostList(const std::vector<std::string>& hosts) {
  constexpr std::size_t kMostDigits = 15;
  // By the text before the last digits, and how many of those there are.
  std::map<std::pair<std::string_view, std::size_t>, std::set<std::int64_t>> families;
  for (const std::string_view host : hosts) {
    std::size_t stem = host.find_last_not_of("0123456789") + 1;
    stem = host.size() - stem > kMostDigits ? host.size() : stem;
    families[{host.substr(0, stem), host.size() - stem}].insert(ParseInteger(host.substr(stem)).value_or(0));
  }
  std::vector<std::string> parts;
  for (const auto& [family, numbers] : families) {
    const std::size_t width = family.second;
    const auto written = [&](std::int64_t number) { return width == 0 ? "" : fmt::format("{:0{}}", number, width); };
    std::vector<std::string> ranges;
    for (auto at = numbers.begin(); at != numbers.end();) {
      const std::int64_t first = *at;
      std::int64_t last = first;
      for (++at; at != numbers.end() && *at == last + 1; ++at) {
        ++last;
      }
      ranges.push_back(written(first) + (last > first ? "-" + written(last) : ""));
    }
    parts.push_back(std::string(family.first) + (numbers.size() > 1 ? "[" + Join(ranges, ",") + "]" : ranges[0]));
  }
  return Join(parts, ",");
}

}  // namespace unidle
