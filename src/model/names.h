#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace unidle {

// A piece of text that many records share. Its number follows input order, so never sort by it.
enum class Name : std::uint32_t { kNone };  // NOLINT(performance-enum-size): it takes values beyond those named.

constexpr std::size_t IndexOf(Name name) { return static_cast<std::size_t>(name); }

// Stores each distinct text once, as valid UTF-8. The empty text is Name::kNone.
class Names {
 public:
  Name Intern(std::string_view text);
  [[nodiscard]] Name Find(std::string_view text) const;  // kNone if it was never interned.
  const std::string& operator[](Name name) const { return texts_[IndexOf(name)]; }
  [[nodiscard]] std::size_t size() const { return texts_.size(); }

 private:
  [[nodiscard]] std::size_t SlotOf(std::string_view text) const;

  std::deque<std::string> texts_{std::string()};  // A deque, so that references survive later calls to Intern.
  std::vector<Name> slots_ = std::vector<Name>(1024);
};

}  // namespace unidle
