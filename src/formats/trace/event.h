#pragma once

#include <optional>
#include <string_view>

#include "formats/trace/cursor.h"

namespace unidle::trace {

// The fields of a Kineto event that are used, as views of its text. An absent one is empty.
struct Event {
  std::string_view phase, category, name, process, thread, start, length;
  std::string_view correlation, device, grid, bytes, copy_kind;
  std::string_view shapes, types, values, call_stack;
  std::string_view collective, group, elements, element_type;
  std::string_view device_type, allocated, reserved;
};

bool ParseEvent(Cursor& cursor, Event& event);

// The length of the event at the start of `text`, judged by what follows it and not by its quotes, which are at fault.
// Nothing if the text ends first.
std::optional<std::size_t> DamagedEventLength(std::string_view text);
// Picks the fields out of such an event by their keys. `text` must lie in a padded buffer.
Event SalvageEvent(std::string_view text);
// The first value under this key, wherever it stands. `text` must lie in a padded buffer.
std::string_view FindValue(std::string_view text, std::string_view key);

}  // namespace unidle::trace
