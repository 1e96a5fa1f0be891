#include "formats/trace/shapes.h"

#include "base/text.h"
#include "model/python_frame.h"

namespace unidle::trace {
namespace {

std::vector<std::string_view> Items(std::string_view list) {
  std::vector<std::string_view> items;
  if (!list.empty()) {
    Cursor cursor(list);
    cursor.Array([&] { return cursor.Value(items.emplace_back()); });
  }
  return items;
}

OperatorCall CallOf(const Event& event) {
  OperatorCall call{.name = std::string(event.name)};
  for (const std::string_view list : Items(event.shapes)) {
    Shape& shape = call.shapes.emplace_back();
    for (const std::string_view size : Items(list)) {
      shape.push_back(std::max(0.0, ParseNumber(size).value_or(0)));
    }
  }
  const std::vector<std::string_view> types = Items(event.types);
  const std::vector<std::string_view> values = Items(event.values);
  call.types.assign(types.begin(), types.end());
  call.values.assign(values.begin(), values.end());
  return call;
}

// Frames are joined by semicolons, innermost first.
std::string_view InnermostUserFrame(std::string_view stack) {
  while (!stack.empty()) {
    const auto [frame, rest] = Cut(stack, ';');
    if (RoleOfFrame(frame) == FrameRole::kUser) {
      return frame;
    }
    stack = rest;
  }
  return {};
}

}  // namespace

std::uint32_t DetailTable::Add(const Event& event, bool is_matrix) {
  const bool priced = is_matrix && !event.shapes.empty();
  // Only these operators are ever named as the place of a stall.
  const bool placed = !event.call_stack.empty() && ContainsAny(event.name, {"DataLoader", "::to", "::item", "::copy_"});
  if (!priced && !placed) {
    return 0;
  }
  const std::string_view frame = placed ? InnermostUserFrame(event.call_stack) : "";
  key_ = frame;
  if (priced) {
    key_.append(event.name).append(event.shapes).append(event.types).append(event.values);
  }
  const auto [entry, is_new] =
      places_.try_emplace(std::hash<std::string>()(key_), static_cast<std::uint32_t>(timeline_.details.size()));
  if (!is_new) {
    return entry->second;
  }
  OperatorDetail& detail = timeline_.details.emplace_back();
  detail.site = timeline_.names.Intern(SiteOfFrame(Unescaped(frame), false));
  if (priced) {
    const OperatorCall call = CallOf(event);
    detail.cost = CostOf(call);
    if (auto forward = ForwardOf(call); forward && detail.cost) {
      forward_costs_.insert(std::move(*forward));
    } else if (!detail.cost && call.name == "aten::convolution" && call.shapes.size() >= 2) {
      unpriced_.push_back({entry->second, {call.shapes[0], call.shapes[1]}});
    }
  }
  return entry->second;
}

void DetailTable::Finish() {
  for (const auto& [place, shapes] : unpriced_) {
    if (const auto found = forward_costs_.find(shapes); found != forward_costs_.end()) {
      timeline_.details[place].cost = found->second;
    }
  }
}

}  // namespace unidle::trace
