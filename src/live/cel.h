#pragma once

#include <string_view>
#include <vector>

#include "base/error.h"
#include "model/kube/devices.h"

namespace unidle::live {

// A device selector in the part of the Common Expression Language that docs/pods.md lists.
class DeviceSelector {
 public:
  enum class Op : std::uint8_t {
    kConstant,
    kDriver,
    kShareable,
    kAttribute,
    kCapacity,
    kAnd,
    kOr,
    kNot,
    kIn,
    kEqual,
    kUnequal,
    kLessOrEqual,
    kGreaterOrEqual,
    kLess,
    kGreater,
    kCompareTo,
    kIsGreaterThan,
    kIsLessThan,
    kStartsWith,
    kEndsWith,
    kContains,
    kLowerAscii,
  };
  struct Expression {
    Op op = Op::kConstant;
    kube::Attribute constant;  // Or the name of an attribute or capacity.
    std::vector<Expression> operands;
  };

  // The error names the first thing that is outside that part.
  static Result<DeviceSelector> Parse(std::string_view text);
  // False too where it cannot be evaluated.
  [[nodiscard]] bool Matches(std::string_view driver, const kube::Device& device) const;

 private:
  explicit DeviceSelector(Expression root) : root_(std::move(root)) {}

  Expression root_;
};

}  // namespace unidle::live
