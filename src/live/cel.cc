#include "live/cel.h"

#include <span>
#include <tuple>

#include "base/text.h"

namespace unidle::live {
namespace {

using Op = DeviceSelector::Op;
using Expression = DeviceSelector::Expression;
using Value = std::optional<kube::Attribute>;  // Nothing is an error.

// In the order of semantic versions: a pre-release comes before its release, and numbers before words.
auto Precedence(const kube::Version& version) {
  const auto parts = [](std::string_view text) {
    std::vector<std::pair<std::int64_t, std::string_view>> read;
    for (const std::string_view part : Split(text, '.')) {
      const auto number = ParseInteger(part);
      read.emplace_back(number.value_or(INT64_MAX), number ? "" : part);
    }
    return read;
  };
  const auto [release, before] = Cut(Cut(version.text, '+').first, '-');
  return std::tuple(parts(release), before.empty(), parts(before));
}

std::optional<std::int64_t> Order(const kube::Attribute& a, const kube::Attribute& b) {
  if (a.index() != b.index()) {
    return std::nullopt;
  }
  const auto* version = std::get_if<kube::Version>(&a);
  const auto order = version != nullptr ? Precedence(*version) <=> Precedence(std::get<kube::Version>(b)) : a <=> b;
  return static_cast<int>(order > 0) - static_cast<int>(order < 0);
}

Value Binary(Op op, const kube::Attribute& a, const kube::Attribute& b) {
  const auto order = Order(a, b);
  if (op == Op::kEqual || op == Op::kUnequal) {
    return (order == 0) == (op == Op::kEqual);
  }
  const auto* text = std::get_if<std::string>(&a);
  if (!order || (op >= Op::kStartsWith && text == nullptr)) {
    return std::nullopt;
  }
  switch (op) {
    case Op::kLess:
    case Op::kIsLessThan:
      return *order < 0;
    case Op::kGreater:
    case Op::kIsGreaterThan:
      return *order > 0;
    case Op::kLessOrEqual:
      return *order <= 0;
    case Op::kGreaterOrEqual:
      return *order >= 0;
    case Op::kStartsWith:
      return text->starts_with(std::get<std::string>(b));
    case Op::kEndsWith:
      return text->ends_with(std::get<std::string>(b));
    case Op::kContains:
      return text->contains(std::get<std::string>(b));
    default:
      return *order;
  }
}

struct Evaluator {
  std::string_view driver;
  const kube::Device& device;

  [[nodiscard]] std::optional<bool> Truth(const Expression& expression) const {
    const Value value = Of(expression);
    return value && std::holds_alternative<bool>(*value) ? std::optional(std::get<bool>(*value)) : std::nullopt;
  }

  // An operand that settles the answer outweighs an error in another, on whichever side it stands.
  [[nodiscard]] Value Chain(const Expression& chain, bool settles) const {
    Value answer = !settles;
    for (const Expression& operand : chain.operands) {
      const std::optional<bool> truth = Truth(operand);
      if (truth == settles) {
        return settles;
      }
      answer = truth ? answer : std::nullopt;
    }
    return answer;
  }

  [[nodiscard]] Value Field(const Expression& field) const {
    const auto& name = std::get<std::string>(field.constant);
    if (field.op == Op::kCapacity) {
      const kube::Capacity* capacity = kube::Find(device.capacities, name);
      return capacity == nullptr ? Value() : kube::Quantity{capacity->value};
    }
    const kube::Attribute* attribute = kube::Find(device.attributes, name);
    return attribute == nullptr ? Value() : *attribute;
  }

  [[nodiscard]] Value Call(const Expression& call) const {
    std::vector<kube::Attribute> values;
    for (const Expression& operand : call.operands) {
      Value value = Of(operand);
      if (!value) {
        return std::nullopt;
      }
      values.push_back(std::move(*value));
    }
    if (call.op == Op::kIn) {
      return std::ranges::any_of(std::span(values).subspan(1),
                                 [&](const auto& item) { return Order(values[0], item) == 0; });
    }
    if (call.op == Op::kLowerAscii) {
      const auto* text = std::get_if<std::string>(values.data());
      return text == nullptr ? Value() : Lower(*text);
    }
    return Binary(call.op, values[0], values[1]);
  }

  [[nodiscard]] Value Of(const Expression& expression) const {
    switch (expression.op) {
      case Op::kConstant:
        return expression.constant;
      case Op::kDriver:
        return std::string(driver);
      case Op::kShareable:
        return device.shareable;
      case Op::kAttribute:
      case Op::kCapacity:
        return Field(expression);
      case Op::kAnd:
      case Op::kOr:
        return Chain(expression, expression.op == Op::kOr);
      case Op::kNot: {
        const std::optional<bool> truth = Truth(expression.operands[0]);
        return truth ? Value(!*truth) : Value();
      }
      default:
        return Call(expression);
    }
  }
};

}  // namespace

bool DeviceSelector::Matches(std::string_view driver, const kube::Device& device) const {
  return Evaluator{driver, device}.Truth(root_).value_or(false);
}

}  // namespace unidle::live
