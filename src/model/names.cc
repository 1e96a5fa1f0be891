#include "model/names.h"

#include "base/escape.h"

namespace unidle {

std::size_t Names::SlotOf(std::string_view text) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>()(text) & mask;
  while (slots_[slot] != Name::kNone && (*this)[slots_[slot]] != text) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

Name Names::Find(std::string_view text) const { return text.empty() ? Name::kNone : slots_[SlotOf(text)]; }

Name Names::Intern(std::string_view text) {
  if (const Name known = Find(text); known != Name::kNone || text.empty()) {
    return known;
  }
  std::string repaired = RepairUtf8(text);
  if (repaired != text) {
    return Intern(repaired);
  }
  const auto name = static_cast<Name>(texts_.size());
  slots_[SlotOf(text)] = name;
  texts_.push_back(std::move(repaired));
  if (texts_.size() * 4 > slots_.size()) {
    slots_.assign(slots_.size() * 2, Name::kNone);
    for (std::size_t i = 1; i < texts_.size(); ++i) {
      slots_[SlotOf(texts_[i])] = static_cast<Name>(i);
    }
  }
  return name;
}

}  // namespace unidle
