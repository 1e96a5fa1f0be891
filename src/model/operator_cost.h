#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The arithmetic and the memory traffic of PyTorch's matrix operators, from the shapes of their arguments.
namespace unidle {

using Shape = std::vector<double>;

struct OperatorCost {
  double flops = 0;
  double bytes = 0;       // Each operand read once, and the result written once.
  int element_bytes = 0;  // 0 where the type was not recorded.
};

// Each list has an entry for each argument, or is empty where it was not recorded.
struct OperatorCall {
  std::string name;
  std::vector<Shape> shapes;
  std::vector<std::string> types;
  std::vector<std::string> values;  // Of the arguments that are not tensors, such as "[2, 2]" or "False".
};

bool IsMatrixOperator(std::string_view name);
// Nothing where the record lacks something, such as a convolution's stride.
std::optional<OperatorCost> CostOf(const OperatorCall& call);
// The forward convolution that a backward one belongs to, and its cost, which is known even without strides.
std::optional<std::pair<std::vector<Shape>, OperatorCost>> ForwardOf(const OperatorCall& backward);

}  // namespace unidle
