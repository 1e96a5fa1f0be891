#include "base/json.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <bit>
#include <new>

#include "base/escape.h"
#include "base/text.h"

namespace unidle {

using simdjson::dom::element;

// simdjson's element is two words. Carrying them opaquely keeps its large header out of every reader.
struct JsonAccess {
  static Json Wrap(element value) {
    Json json;
    json.element_ = std::bit_cast<decltype(json.element_)>(value);
    return json;
  }
  static Json Wrap(simdjson::simdjson_result<element> result) {
    element value;
    return std::move(result).get(value) == simdjson::SUCCESS ? Wrap(value) : Json();
  }
  static element Unwrap(const Json& json) { return std::bit_cast<element>(json.element_); }
};

bool Json::present() const { return element_[0] != 0 && !JsonAccess::Unwrap(*this).is_null(); }
bool Json::is_object() const { return present() && JsonAccess::Unwrap(*this).is_object(); }
bool Json::is_array() const { return present() && JsonAccess::Unwrap(*this).is_array(); }

Json Json::operator[](std::string_view key) const {
  return is_object() ? JsonAccess::Wrap(JsonAccess::Unwrap(*this).at_key(key)) : Json();
}

Json Json::At(std::size_t index) const {
  return is_array() ? JsonAccess::Wrap(JsonAccess::Unwrap(*this).at(index)) : Json();
}

std::vector<Json> Json::Items() const {
  std::vector<Json> items;
  if (is_array()) {
    const simdjson::dom::array array = JsonAccess::Unwrap(*this).get_array().value_unsafe();
    items.reserve(array.size());
    for (const element item : array) {
      items.push_back(JsonAccess::Wrap(item));
    }
  }
  return items;
}

std::vector<std::pair<std::string_view, Json>> Json::Members() const {
  std::vector<std::pair<std::string_view, Json>> members;
  if (is_object()) {
    const simdjson::dom::object object = JsonAccess::Unwrap(*this).get_object().value_unsafe();
    for (const auto member : object) {
      members.emplace_back(member.key, JsonAccess::Wrap(member.value));
    }
  }
  return members;
}

std::string_view Json::String() const {
  std::string_view text;
  return present() && JsonAccess::Unwrap(*this).get(text) == simdjson::SUCCESS ? text : std::string_view();
}

std::string Json::Text() const {
  if (!present() || is_object()) {
    return {};
  }
  const element value = JsonAccess::Unwrap(*this);
  if (value.is_string()) {
    return std::string(String());
  }
  if (value.is_bool()) {
    return IsTrue() ? "true" : "false";
  }
  if (value.is_int64()) {
    return std::to_string(value.get_int64().value_unsafe());
  }
  if (value.is_uint64()) {
    return std::to_string(value.get_uint64().value_unsafe());
  }
  if (value.is_number()) {
    return fmt::format("{}", value.get_double().value_unsafe());
  }
  return Join(Texts(), ",");
}

std::vector<std::string> Json::Texts() const {
  std::vector<std::string> texts;
  for (const Json item : Items()) {
    texts.push_back(item.Text());
  }
  return texts;
}

std::optional<double> Json::Number() const {
  double number = 0;
  if (present() && JsonAccess::Unwrap(*this).get(number) == simdjson::SUCCESS) {
    return number;
  }
  return ParseNumber(String());
}

bool Json::IsTrue() const {
  bool flag = false;
  return present() && JsonAccess::Unwrap(*this).get(flag) == simdjson::SUCCESS ? flag
                                                                               : EqualsIgnoringCase(String(), "true");
}

std::string Json::Source() const { return present() ? simdjson::minify(JsonAccess::Unwrap(*this)) : std::string(); }

struct JsonParser::State {
  simdjson::dom::parser parser;
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::~JsonParser() = default;

Result<Json> JsonParser::Parse(std::string_view text) {
  element root;
  auto error = state_->parser.parse(text.empty() ? "" : text.data(), text.size()).get(root);
  if (error == simdjson::UTF8_ERROR) {
    const std::string repaired = RepairUtf8(text);
    error = state_->parser.parse(repaired.data(), repaired.size()).get(root);
  }
  // It is no fault of the text's, and the parser cannot be used again.
  if (error == simdjson::MEMALLOC) {
    throw std::bad_alloc();
  }
  if (error != simdjson::SUCCESS) {
    return InputError(fmt::format("not valid JSON ({})", Cut(simdjson::error_message(error), '.').first));
  }
  return JsonAccess::Wrap(root);
}

}  // namespace unidle
