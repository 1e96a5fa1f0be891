#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/text.h"
#include "formats/telemetry/readers.h"
#include "formats/telemetry/series_sink.h"

namespace unidle {
namespace {

bool IsNameCharacter(char c) { return IsLetter(c) || IsDigit(c) || c == '_' || c == ':'; }

std::string_view MetricName(std::string_view line) {
  return line.substr(0, static_cast<std::size_t>(std::ranges::find_if_not(line, IsNameCharacter) - line.begin()));
}

// Reads `name="value",...}` and leaves `text` after the brace.
Parsed<Labels> TakeLabels(std::string_view& text) {
  Labels labels;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(", "), text.size()));
    if (text.starts_with('}')) {
      text.remove_prefix(1);
      return labels;
    }
    const auto [name, rest] = Cut(text, '=');
    if (!rest.starts_with('"')) {
      return Unreadable("a series' labels are malformed or cut short");
    }
    std::string value;
    std::size_t at = 1;
    for (; at < rest.size() && rest[at] != '"'; ++at) {
      const bool escaped = rest[at] == '\\' && at + 1 < rest.size();
      at += escaped ? 1 : 0;
      value += escaped && rest[at] == 'n' ? '\n' : rest[at];
    }
    labels[std::string(Trim(name))] = std::move(value);
    text = rest.substr(std::min(at + 1, rest.size()));
  }
}

struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};

class ExpositionReader {
 public:
  ExpositionReader(Input& input, Records& records) : input_(input), records_(records) {}

  Status Read() {
    while (const auto line = input_.NextLine()) {
      const std::string_view text = Trim(*line);
      if (!text.empty() && text[0] != '#') {
        records_.Count(ReadSample(text), input_, input_.line());
      }
    }
    UNIDLE_TRY(input_.status());
    if (!used_ && records_.sources.back().skipped == 0) {
      return UnusableError(input_.name() +
                           ": none of these metrics is from dcgm-exporter (DCGM_FI_*) or kube-state-metrics");
    }
    return {};
  }

 private:
  using Cache = std::unordered_map<std::string, SeriesSink, TextHash, std::equal_to<>>;

  // Labels are parsed once for each series. Files list one series at a time or one scrape at a time.
  Parsed<const Cache::value_type*> FindSeries(std::string_view line) {
    constexpr std::size_t kCacheBytes = std::size_t{24} << 20U;
    if (last_ != nullptr && line.starts_with(last_->first) && line.substr(last_->first.size()).starts_with(' ')) {
      return last_;
    }
    if (const auto known = cache_.find(line.substr(0, line.rfind('}') + 1)); known != cache_.end()) {
      return last_ = &*known;
    }
    const std::string_view metric = MetricName(line);
    std::string_view rest = line.substr(metric.size());
    Labels labels;
    if (Trim(rest).starts_with('{')) {
      rest = Trim(rest).substr(1);
      labels = UNIDLE_TRY(TakeLabels(rest));
    }
    if (metric.empty() || rest.empty()) {
      return Unreadable("the line is not a sample");
    }
    const SeriesSink sink = UNIDLE_TRY(SeriesSink::For(metric, labels, input_, records_));
    used_ |= sink.used();
    cached_bytes_ += line.size() + 100;
    if (cached_bytes_ > kCacheBytes) {
      cache_.clear();
      cached_bytes_ = 0;
    }
    return last_ = &*cache_.emplace(line.substr(0, line.size() - rest.size()), sink).first;
  }

  Parsed<void> ReadSample(std::string_view line) {
    const auto* series = UNIDLE_TRY(FindSeries(line));
    const auto [value_text, rest] = Cut(Trim(line.substr(series->first.size())), ' ');
    const std::string_view time_text = Cut(Trim(rest), ' ').first;
    const auto value = ParseNumber(value_text);
    if (!value && !IsOneOf(value_text, {"NaN", "+Inf", "-Inf", "Inf"})) {
      return Unreadable("a sample's value is not a number", value_text);
    }
    Maybe<Time> time;
    if (!time_text.empty() && time_text != "#") {
      time = records_.options.times.FromNumber(ParseNumber(time_text).value_or(-1));
      if (!time) {
        return Unreadable("a sample's time is not a time", time_text);
      }
    }
    // The last line of a file that was cut off can hold the first digits of a value or a time.
    if (input_.line_unterminated() && time_text.size() < last_time_length_) {
      return Unreadable("the last line is cut short");
    }
    last_time_length_ = Cut(time_text, '.').first.size();
    series->second.Add(time, value.value_or(NAN), records_);
    return {};
  }

  Input& input_;
  Records& records_;
  Cache cache_;
  const Cache::value_type* last_ = nullptr;
  std::size_t cached_bytes_ = 0;
  std::size_t last_time_length_ = 0;
  bool used_ = false;
};

bool IsExpositionLine(std::string_view line) {
  if (line.starts_with("# HELP ") || line.starts_with("# TYPE ")) {
    return true;
  }
  const std::string_view metric = MetricName(line);
  return !metric.empty() && line.substr(metric.size()).starts_with('{') && line.contains("=\"");
}

}  // namespace

std::optional<Status> TryExposition(const std::vector<std::string>& head, Input& input, Records& records) {
  if (std::ranges::none_of(head, [](const std::string& line) { return IsExpositionLine(Trim(line)); })) {
    return std::nullopt;
  }
  records.SetFormat("Prometheus text");
  return ExpositionReader(input, records).Read();
}

}  // namespace unidle
