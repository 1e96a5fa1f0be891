#include "replay/lever_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/amounts.h"
#include "base/byte_size.h"
#include "base/escape.h"
#include "base/input_limits.h"

namespace unidle::replay::values {
namespace {

Status SetQueueField(std::string_view key, const YamlNode& value, QueueRule& queue) {
  const std::string text(Trim(value.text));
  if (key == "name" || key == "parent") {
    (key == "name" ? queue.name : queue.parent) = text;
  } else if (key == "quota" || key == "limit") {
    (key == "quota" ? queue.quota : queue.limit) = UNIDLE_TRY(Number(text, 0, 1e7));
  } else if (key == "weight") {
    queue.weight = UNIDLE_TRY(Number(text, 0.001, 1e6));
  } else if (key == "members") {
    for (const YamlNode& member : value.items) {
      queue.members.push_back(member.text);
    }
    for (const std::string_view member : text.empty() ? std::vector<std::string_view>() : Split(text, '+')) {
      queue.members.emplace_back(Trim(member));
    }
  } else {
    return InputError("a queue has name, parent, quota, limit, weight and members");
  }
  return {};
}

}  // namespace

Result<double> Number(std::string_view text, double least, double most) {
  const std::optional<double> number = ParseNumber(text);
  if (!number || *number < least || *number > most) {
    return InputError(fmt::format("write a number from {} to {}", least, FormatAmount(most)));
  }
  return *number;
}

Result<int> Whole(std::string_view text, int least, int most) {
  const Result<double> number = Number(text, least, most);
  if (!number || *number != std::floor(*number)) {
    return InputError(fmt::format("write a whole number from {} to {}", least, most));
  }
  return static_cast<int>(*number);
}

Result<bool> Switch(std::string_view text) {
  if (!IsOneOf(Lower(text), {"true", "yes", "on", "false", "no", "off"})) {
    return InputError("write yes or no");
  }
  return IsOneOf(Lower(text), {"true", "yes", "on"});
}

Result<double> Share(std::string_view text) {
  const bool percent = text.ends_with('%');
  const double share =
      ParseNumber(Trim(text.substr(0, text.size() - (percent ? 1 : 0)))).value_or(0) / (percent ? 100 : 1);
  if (share <= 0 || share > 1) {
    return InputError("write a share above 0 and up to 100%, such as 30%");
  }
  return share;
}

Result<Duration> Length(std::string_view text, Duration least) {
  const std::optional<Duration> length = text == "0" ? Duration{} : ParseDuration(text);
  if (!length || *length < least) {
    return InputError("write a duration such as 90s, 30m, 48h or 7d" +
                      (least > Duration{} ? ", of at least " + FormatDuration(least) : ""));
  }
  return *length;
}

Result<double> Gigabytes(std::string_view text) {
  const double bytes = ParseBytes(text).value_or(0);
  if (bytes <= 0) {
    return InputError("write a size in bytes, such as 500GB, 512GiB or 20TB");
  }
  return bytes / 1e9;
}

Result<double> GigabytesPerSecond(std::string_view text) {
  for (const auto& [suffix, bytes] : std::to_array<std::pair<std::string_view, double>>(
           {{"B/s", 1}, {"Bps", 1}, {"bit/s", 0.125}, {"b/s", 0.125}, {"bps", 0.125}})) {
    if (!text.ends_with(suffix)) {
      continue;
    }
    if (const auto size = Gigabytes(std::string(text.substr(0, text.size() - suffix.size())) + "B");
        size && *size >= 1e-5 && *size < 1e9) {
      return *size * bytes;
    }
  }
  return InputError("write a rate such as 200MB/s, 40GB/s or 400Gbit/s");
}

Result<std::size_t> Choice(std::string_view text, Words choices) {
  const auto* found = std::ranges::find(choices, Squash(text), Squash);
  if (found == choices.end()) {
    return InputError("choose one of " + Join({choices.begin(), choices.end()}, ", "));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

Result<placement::Policy> PlacementPolicy(std::string_view text) {
  using placement::Policy;
  constexpr std::array kPolicies = {Policy::kTightest, Policy::kSpread, Policy::kFgd, Policy::kUnidle};
  return kPolicies.at(UNIDLE_TRY(Choice(text, {"tightest", "spread", "fgd", "unidle"})));
}

Result<std::vector<NewNodes>> Nodes(std::string_view text) {
  std::vector<NewNodes> nodes;
  std::size_t total = 0;
  for (const std::string_view part : Split(text, ',')) {
    const auto [size, model] = Cut(part, ':');
    const std::string lower = Lower(size);
    const Result<int> count = Whole(Trim(Cut(lower, 'x').first), 1, limits::kNodes);
    const Result<int> gpus = Whole(Trim(Cut(lower, 'x').second), 1, 1024);
    total += static_cast<std::size_t>(count.value_or(0));
    if (!count || !gpus || total > limits::kNodes) {
      return InputError("write COUNTxGPUS[:MODEL], such as 10x8 or 4x8:h100, for at most 200,000 nodes");
    }
    nodes.push_back({*count, *gpus, std::string(Trim(model))});
  }
  return nodes;
}

Result<std::vector<std::pair<std::string, int>>> NamedNumbers(std::string_view text, int least, int most) {
  std::vector<std::pair<std::string, int>> entries;
  for (const std::string_view part : Split(text, ',')) {
    const std::size_t at = part.rfind('=');
    const std::string name(Trim(part.substr(0, at)));
    const Result<int> number = Whole(Trim(part.substr(at + 1)), least, most);
    if (at == std::string_view::npos || name.empty() || !number) {
      return InputError(fmt::format("write NAME=NUMBER,... with whole numbers from {} to {}", least, most));
    }
    if (std::ranges::count(entries, name, &std::pair<std::string, int>::first) > 0 || entries.size() >= 10'000) {
      return InputError(Quoted(name) + " is given twice, or is past the limit of 10,000 names");
    }
    entries.emplace_back(name, *number);
  }
  return entries;
}

Result<QueueRule> Queue(const YamlNode& value) {
  std::vector<YamlNode> fields = value.items;
  for (const std::string_view part : value.text.empty() ? std::vector<std::string_view>() : Split(value.text, ',')) {
    if (!fields.empty() && !part.contains('=')) {
      return InputError(Quoted(part) + " is not KEY=VALUE, such as limit=8");
    }
    const auto [key, text] = part.contains('=') ? Cut(part, '=') : std::pair(std::string_view("name"), part);
    fields.push_back({.key = std::string(Trim(key)), .text = std::string(text)});
  }
  QueueRule queue;
  for (const YamlNode& field : fields) {
    if (const Status status = SetQueueField(Lower(field.key), field, queue); !status) {
      return InputError(
          fmt::format("{} {}: {}", ForTerminal(field.key), Quoted(AsText(field)), status.error().message));
    }
  }
  if (queue.name.empty()) {
    return InputError("the queue has no name");
  }
  return queue;
}

std::string AsText(const YamlNode& value) {
  std::vector<std::string> parts;
  parts.reserve(value.items.size());
  for (const YamlNode& item : value.items) {
    parts.push_back((value.type == YamlNode::Type::kMap ? item.key + "=" : "") + AsText(item));
  }
  return value.type == YamlNode::Type::kScalar ? std::string(Trim(value.text)) : Join(parts, ",");
}

}  // namespace unidle::replay::values
