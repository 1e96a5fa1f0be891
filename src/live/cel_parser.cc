#include <algorithm>
#include <array>
#include <cmath>

#include "base/escape.h"
#include "base/text.h"
#include "formats/kubernetes/resources.h"
#include "live/cel.h"

namespace unidle::live {
namespace {

using Op = DeviceSelector::Op;
using Expression = DeviceSelector::Expression;
using Sign = std::pair<std::string_view, Op>;

constexpr int kMostDepth = 64;

constexpr auto kRelations = std::to_array<Sign>({{"==", Op::kEqual},
                                                 {"!=", Op::kUnequal},
                                                 {"<=", Op::kLessOrEqual},
                                                 {">=", Op::kGreaterOrEqual},
                                                 {"<", Op::kLess},
                                                 {">", Op::kGreater}});
constexpr auto kMethods = std::to_array<Sign>({{"compareTo", Op::kCompareTo},
                                               {"isGreaterThan", Op::kIsGreaterThan},
                                               {"isLessThan", Op::kIsLessThan},
                                               {"startsWith", Op::kStartsWith},
                                               {"endsWith", Op::kEndsWith},
                                               {"contains", Op::kContains},
                                               {"lowerAscii", Op::kLowerAscii}});

bool IsWordCharacter(char c) { return IsLetter(c) || IsDigit(c) || c == '_'; }

Expression Over(Op op, Expression operand) {
  Expression expression{op};
  expression.operands.push_back(std::move(operand));
  return expression;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Result<Expression> Whole() {
    Expression expression = UNIDLE_TRY(Chain(Op::kOr, 0));
    return Trim(rest_).empty() ? Result<Expression>(std::move(expression)) : Unknown(rest_);
  }

 private:
  static std::unexpected<Error> Unknown(std::string_view text) {
    return InputError(Trim(text).empty() ? "an expression that ends early" : Quoted(Trim(text)));
  }

  bool Eat(std::string_view sign) {
    rest_ = Trim(rest_);
    const bool there = rest_.starts_with(sign);
    rest_.remove_prefix(there ? sign.size() : 0);
    return there;
  }

  Status Expect(std::string_view sign) { return Eat(sign) ? Status() : Unknown(rest_); }

  std::string_view Word() {
    rest_ = Trim(rest_);
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, IsWordCharacter));
    rest_.remove_prefix(word.size());
    return word;
  }

  Result<std::string> Text() {
    rest_ = Trim(rest_);
    const std::size_t end =
        rest_.starts_with('\'') || rest_.starts_with('"') ? rest_.find(rest_[0], 1) : std::string::npos;
    if (end == std::string::npos || rest_.substr(0, end).contains('\\')) {
      return Unknown(rest_);
    }
    std::string text(rest_.substr(1, end - 1));
    rest_.remove_prefix(end + 1);
    return text;
  }

  Result<std::string> TextThen(std::string_view sign) {
    std::string text = UNIDLE_TRY(Text());
    UNIDLE_TRY(Expect(sign));
    return text;
  }

  // Alternatives, each of which is a chain of conditions.
  Result<Expression> Chain(Op op, int depth) {
    Expression chain{op};
    do {
      chain.operands.push_back(UNIDLE_TRY(op == Op::kOr ? Chain(Op::kAnd, depth) : Relation(depth)));
    } while (Eat(op == Op::kOr ? "||" : "&&"));
    return chain.operands.size() == 1 ? std::move(chain.operands[0]) : std::move(chain);
  }

  Result<Expression> Relation(int depth) {
    Expression left = UNIDLE_TRY(Operand(depth));
    for (const auto& [sign, op] : kRelations) {
      if (Eat(sign)) {
        Expression relation = Over(op, std::move(left));
        relation.operands.push_back(UNIDLE_TRY(Operand(depth)));
        return relation;
      }
    }
    if (!Eat("in")) {
      return left;
    }
    UNIDLE_TRY(Expect("["));
    Expression membership = Over(Op::kIn, std::move(left));
    while (!Eat("]")) {
      membership.operands.push_back(UNIDLE_TRY(Operand(depth + 1)));
      Eat(",");
    }
    return membership;
  }

  Result<Expression> Operand(int depth) {
    if (depth > kMostDepth) {
      return InputError("nesting deeper than 64");
    }
    if (Eat("!")) {
      return Over(Op::kNot, UNIDLE_TRY(Operand(depth + 1)));
    }
    Expression value = UNIDLE_TRY(Primary(depth));
    while (Eat(".")) {
      const std::string_view name = Word();
      const auto* method = std::ranges::find(kMethods, name, &Sign::first);
      if (method == kMethods.end() || ++depth > kMostDepth) {
        return Unknown("." + std::string(name));
      }
      UNIDLE_TRY(Expect("("));
      value = Over(method->second, std::move(value));
      if (method->second != Op::kLowerAscii) {
        value.operands.push_back(UNIDLE_TRY(Chain(Op::kOr, depth)));
      }
      UNIDLE_TRY(Expect(")"));
    }
    return value;
  }

  Result<Expression> Field() {
    UNIDLE_TRY(Expect("."));
    const std::string_view field = Word();
    if (IsOneOf(field, {"driver", "allowMultipleAllocations"})) {
      return Expression{field == "driver" ? Op::kDriver : Op::kShareable};
    }
    if (!IsOneOf(field, {"attributes", "capacity"})) {
      return Unknown("device." + std::string(field));
    }
    UNIDLE_TRY(Expect("["));
    std::string name = UNIDLE_TRY(TextThen("]")) + "/";
    if (Eat("[")) {
      name += UNIDLE_TRY(TextThen("]"));
    } else {
      UNIDLE_TRY(Expect("."));
      name += Word();
    }
    return Expression{field == "capacity" ? Op::kCapacity : Op::kAttribute, name};
  }

  Result<Expression> Primary(int depth) {
    if (Eat("(")) {
      Expression inner = UNIDLE_TRY(Chain(Op::kOr, depth + 1));
      UNIDLE_TRY(Expect(")"));
      return inner;
    }
    if (rest_.starts_with('\'') || rest_.starts_with('"')) {
      return Expression{.constant = UNIDLE_TRY(Text())};
    }
    const bool negative = Eat("-");
    const std::string_view word = Word();
    if (const auto number = ParseInteger(word)) {
      return Expression{.constant = negative ? -*number : *number};
    }
    if (negative || word.empty()) {
      return Unknown(negative ? "-" : rest_);
    }
    if (IsOneOf(word, {"true", "false"})) {
      return Expression{.constant = word == "true"};
    }
    if (word == "device") {
      return Field();
    }
    if (!IsOneOf(word, {"quantity", "semver"}) || !Eat("(")) {
      return Unknown(word);
    }
    const std::string text = UNIDLE_TRY(TextThen(")"));
    if (word == "semver") {
      return Expression{.constant = kube::Version{text}};
    }
    const auto amount = kubernetes::ParseQuantity(text);
    if (!amount || *amount > 1e12 * 4) {
      return InputError("the quantity " + Quoted(text));
    }
    return Expression{.constant = kube::Quantity{std::llround(*amount * 1000)}};
  }

  std::string_view rest_;
};

}  // namespace

Result<DeviceSelector> DeviceSelector::Parse(std::string_view text) {
  return DeviceSelector(UNIDLE_TRY(Parser(text).Whole()));
}

}  // namespace unidle::live
