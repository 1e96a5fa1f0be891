#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace unidle {

// A view of one JSON value, valid until its parser reads another document.
// Looking up what is absent gives an absent value, so paths can be chained.
class Json {
 public:
  Json() = default;

  [[nodiscard]] bool present() const;  // Neither absent nor null.
  [[nodiscard]] bool is_object() const;
  [[nodiscard]] bool is_array() const;

  Json operator[](std::string_view key) const;
  [[nodiscard]] Json At(std::size_t index) const;
  [[nodiscard]] std::vector<Json> Items() const;
  [[nodiscard]] std::vector<std::string> Texts() const;  // The Text of each item.
  [[nodiscard]] std::vector<std::pair<std::string_view, Json>> Members() const;

  [[nodiscard]] std::string_view String() const;       // Empty unless it is a string.
  [[nodiscard]] std::string Text() const;              // Any scalar as text; an array's items joined by commas.
  [[nodiscard]] std::optional<double> Number() const;  // Also from a string.
  [[nodiscard]] bool IsTrue() const;                   // Also from a string.
  [[nodiscard]] std::string Source() const;            // As JSON, without spaces; empty if absent.

 private:
  friend struct JsonAccess;
  std::array<std::size_t, 2> element_{};
};

class JsonParser {
 public:
  JsonParser();
  JsonParser(const JsonParser&) = delete;
  JsonParser& operator=(const JsonParser&) = delete;
  ~JsonParser();

  Result<Json> Parse(std::string_view text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace unidle
