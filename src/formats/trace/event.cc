#include "formats/trace/event.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace unidle::trace {
namespace {

struct Field {
  std::string_view key;
  std::string_view Event::* member;
};

constexpr auto kHead = std::to_array<Field>({{"ph", &Event::phase},
                                             {"cat", &Event::category},
                                             {"name", &Event::name},
                                             {"pid", &Event::process},
                                             {"tid", &Event::thread},
                                             {"ts", &Event::start},
                                             {"dur", &Event::length}});

constexpr auto kArguments = std::to_array<Field>({{"correlation", &Event::correlation},
                                                  {"device", &Event::device},
                                                  {"grid", &Event::grid},
                                                  {"bytes", &Event::bytes},
                                                  {"kind", &Event::copy_kind},
                                                  {"Input Dims", &Event::shapes},
                                                  {"Input dims", &Event::shapes},
                                                  {"Input type", &Event::types},
                                                  {"Concrete Inputs", &Event::values},
                                                  {"Call stack", &Event::call_stack},
                                                  {"Collective name", &Event::collective},
                                                  {"Process Group Name", &Event::group},
                                                  {"In msg nelems", &Event::elements},
                                                  {"dtype", &Event::element_type},
                                                  {"Device Type", &Event::device_type},
                                                  {"Total Allocated", &Event::allocated},
                                                  {"Total Reserved", &Event::reserved}});

// Unrolled, so that each key's length and letters are constants.
template <const auto& kFields, std::size_t kIndex = 0>
[[gnu::always_inline]] inline std::string_view& SlotOf(std::string_view key, Event& event, std::string_view& unused) {
  if constexpr (kIndex == kFields.size()) {
    return unused;
  } else {
    constexpr Field kField = kFields[kIndex];
    const bool same =
        key.size() == kField.key.size() && std::memcmp(key.data(), kField.key.data(), kField.key.size()) == 0;
    return same ? event.*kField.member : SlotOf<kFields, kIndex + 1>(key, event, unused);
  }
}

bool Skip(std::string_view& text, char wanted) {
  while (!text.empty() && IsSpace(text.front())) {
    text.remove_prefix(1);
  }
  const bool found = text.starts_with(wanted);
  text.remove_prefix(found ? 1 : 0);
  return found;
}

bool StartsWithEventKey(std::string_view text) {
  if (!Skip(text, '"')) {
    return false;
  }
  const std::string_view key = Cut(text.substr(0, 8), '"').first;
  text.remove_prefix(key.size());
  return IsOneOf(key, {"ph", "cat", "name", "pid", "tid", "ts", "dur", "args", "id", "s", "bp"}) && Skip(text, '"') &&
         Skip(text, ':');
}

// What follows `"key":`.
std::string_view AfterKey(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    std::string_view rest = text.substr(at + key.size());
    if (at > 0 && text[at - 1] == '"' && Skip(rest, '"') && Skip(rest, ':')) {
      return rest;
    }
  }
  return {};
}

// A name runs to the first quote that another of the event's keys follows.
std::string_view DamagedName(std::string_view text) {
  text = AfterKey(text, "name");
  if (!Skip(text, '"')) {
    return {};
  }
  for (std::size_t at = text.find('"'); at != std::string_view::npos; at = text.find('"', at + 1)) {
    std::string_view rest = text.substr(at + 1);
    if (Skip(rest, ',') && StartsWithEventKey(rest)) {
      return text.substr(0, at);
    }
  }
  return text.substr(0, std::min(text.rfind('"'), text.size()));
}

}  // namespace

bool ParseEvent(Cursor& cursor, Event& event) {
  // A copy, which the compiler can keep in registers.
  Cursor local = cursor;
  std::string_view unused;
  const bool parsed = local.Object([&](std::string_view key) {
    if (key == "args" && local.Peek() == '{') {
      return local.Object([&](std::string_view name) { return local.Value(SlotOf<kArguments>(name, event, unused)); });
    }
    return local.Value(SlotOf<kHead>(key, event, unused));
  });
  cursor = local;
  return parsed;
}

std::optional<std::size_t> DamagedEventLength(std::string_view text) {
  for (std::size_t at = text.find_first_of("{}", 1); at != std::string_view::npos;
       at = text.find_first_of("{}", at + 1)) {
    std::string_view rest = text.substr(at + 1);
    if (text[at] == '{') {
      // The next event, after one that lost its end.
      if (Skip(rest, '"') && rest.starts_with("ph\":")) {
        return at;
      }
    } else if (Skip(rest, ']')) {
      if (Skip(rest, '}') || (Skip(rest, ',') && Skip(rest, '"'))) {
        return at + 1;
      }
    } else if (Skip(rest, ',') && Skip(rest, '{') && StartsWithEventKey(rest)) {
      return at + 1;
    }
  }
  return std::nullopt;
}

std::string_view FindValue(std::string_view text, std::string_view key) {
  const std::string_view rest = AfterKey(text, key);
  std::string_view value;
  return !rest.empty() && Cursor(rest).Value(value) ? value : std::string_view();
}

Event SalvageEvent(std::string_view text) {
  Event event;
  const std::string_view name = DamagedName(text);
  // The name may hold anything, keys too, so they are looked for on either side of it.
  const std::string_view before =
      name.empty() ? text : text.substr(0, static_cast<std::size_t>(name.data() - text.data()));
  const std::string_view after = name.empty() ? "" : text.substr(before.size() + name.size());
  const auto find = [&](const Field& field) {
    for (const std::string_view side : {before, after}) {
      if ((event.*field.member).empty()) {
        event.*field.member = FindValue(side, field.key);
      }
    }
  };
  std::ranges::for_each(kHead, find);
  std::ranges::for_each(kArguments, find);
  event.name = name;
  return event;
}

}  // namespace unidle::trace
