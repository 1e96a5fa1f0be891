#include "model/operator_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace unidle {
namespace {

using Cost = std::optional<OperatorCost>;

double Elements(const Shape& shape, std::size_t skip = 0) {
  return std::accumulate(shape.begin() + static_cast<std::ptrdiff_t>(skip), shape.end(), 1.0, std::multiplies());
}

int ElementBytes(const OperatorCall& call, std::size_t argument) {
  const std::string type = argument < call.types.size() ? Lower(call.types[argument]) : "";
  if (ContainsAny(type, {"float8", "char", "int8"})) {
    return 1;
  }
  if (ContainsAny(type, {"half", "bfloat16"})) {
    return 2;
  }
  return type == "float" ? 4 : (type == "double" ? 8 : 0);
}

OperatorCost Priced(const OperatorCall& call, std::size_t argument, double flops, double elements) {
  const int bytes = ElementBytes(call, argument);
  return {flops, elements * bytes, bytes};
}

std::string_view Value(const OperatorCall& call, std::size_t argument) {
  return argument < call.values.size() ? Trim(call.values[argument]) : "";
}

std::vector<std::string_view> Items(std::string_view list) {
  return list.size() > 2 && list.starts_with('[') ? Split(list.substr(1, list.size() - 2), ',')
                                                  : std::vector<std::string_view>();
}

// One number of a list such as "[2, 2]". A list of one stands for every axis.
std::optional<double> Axis(std::string_view list, std::size_t axis) {
  const std::vector<std::string_view> items = Items(list);
  return items.empty() ? std::nullopt : ParseNumber(Trim(items[std::min(axis, items.size() - 1)]));
}

Cost Product(const OperatorCall& call, std::size_t first) {
  if (call.shapes.size() < first + 2 || call.shapes[first].size() < 2 || call.shapes[first + 1].size() < 2) {
    return std::nullopt;
  }
  const Shape& left = call.shapes[first];
  const Shape& right = call.shapes[first + 1];
  const double result = Elements(left) / std::max(1.0, left.back()) * right.back();
  return Priced(call, first, 2 * result * left.back(), Elements(left) + Elements(right) + result);
}

// Each element on the side of the weight's first axis takes one multiply-add for each weight of its filter.
OperatorCost Convolution(const OperatorCall& call, const Shape& input, const Shape& weight, double outputs,
                         bool transposed) {
  return Priced(call, 0, 2 * (transposed ? Elements(input) : outputs) * Elements(weight, 1),
                Elements(input) + Elements(weight) + outputs);
}

// (input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)
Cost ForwardConvolution(const OperatorCall& call) {
  if (call.shapes.size() < 2 || call.shapes[0].size() < 3 || call.shapes[0].size() != call.shapes[1].size()) {
    return std::nullopt;
  }
  const Shape& input = call.shapes[0];
  const Shape& weight = call.shapes[1];
  const bool transposed = Value(call, 6) == "True";
  double outputs = input[0] * (transposed ? weight[1] * ParseNumber(Value(call, 8)).value_or(1) : weight[0]);
  for (std::size_t axis = 0; axis + 2 < input.size(); ++axis) {
    const auto stride = Axis(Value(call, 3), axis);
    const auto padding = Axis(Value(call, 4), axis);
    const auto dilation = Axis(Value(call, 5), axis);
    if (stride < 1 || !padding || !dilation) {
      return std::nullopt;
    }
    const double reach = *dilation * (weight[axis + 2] - 1) + 1 - 2 * *padding;
    const double size = input[axis + 2];
    outputs *= std::max(0.0, transposed ? (size - 1) * *stride + reach : std::floor((size - reach) / *stride) + 1);
  }
  return Convolution(call, input, weight, outputs, transposed);
}

// One pass for the input's gradient and one for the weight's, unless the last argument masks them.
Cost BackwardConvolution(const OperatorCall& call) {
  const auto forward = ForwardOf(call);
  if (!forward) {
    return std::nullopt;
  }
  const std::vector<std::string_view> mask = Items(Value(call, 10));
  const double passes = mask.size() < 2 ? 2 : (Trim(mask[0]) == "True" ? 1 : 0) + (Trim(mask[1]) == "True" ? 1 : 0);
  const OperatorCost& one = forward->second;
  return OperatorCost{one.flops * passes, one.bytes * passes, one.element_bytes};
}

// Query, key and value are (batch, heads, length, width). A causal mask is not discounted, as is the custom.
Cost Attention(const OperatorCall& call, bool backward) {
  const std::size_t first = backward ? 1 : 0;
  if (call.shapes.size() < first + 3 || call.shapes[first].size() != 4 || call.shapes[first + 1].size() != 4 ||
      call.shapes[first + 2].size() != 4) {
    return std::nullopt;
  }
  const Shape& query = call.shapes[first];
  const Shape& key = call.shapes[first + 1];
  const Shape& value = call.shapes[first + 2];
  const double scores = query[0] * query[1] * query[2] * key[2];
  const double widths = backward ? 3 * query[3] + 2 * value[3] : query[3] + value[3];
  const double elements = 2 * Elements(query) + Elements(key) + Elements(value);
  return Priced(call, first, 2 * scores * widths, elements * (backward ? 2 : 1));
}

bool IsAttention(std::string_view name) {
  return name.starts_with("aten::_scaled_dot_product_") && ContainsAny(name, {"flash", "efficient", "cudnn"});
}
bool IsProduct(std::string_view name) {
  return IsOneOf(name, {"aten::mm", "aten::bmm", "aten::_scaled_mm", "aten::_int_mm"});
}
bool IsProductAndSum(std::string_view name) {
  return IsOneOf(name, {"aten::addmm", "aten::addmm_", "aten::baddbmm", "aten::baddbmm_", "aten::addbmm",
                        "aten::_addmm_activation"});
}
bool IsBackwardConvolution(std::string_view name) {
  return IsOneOf(name, {"aten::convolution_backward", "aten::cudnn_convolution_backward"});
}

}  // namespace

bool IsMatrixOperator(std::string_view name) {
  return IsProduct(name) || IsProductAndSum(name) || name == "aten::convolution" || IsBackwardConvolution(name) ||
         IsAttention(name);
}

std::optional<std::pair<std::vector<Shape>, OperatorCost>> ForwardOf(const OperatorCall& backward) {
  if (!IsBackwardConvolution(backward.name) || backward.shapes.size() < 3 || backward.shapes[2].size() < 3) {
    return std::nullopt;
  }
  const bool input_first = backward.name.contains("cudnn");
  const Shape& input = backward.shapes[input_first ? 0 : 1];
  const Shape& weight = backward.shapes[2];
  const double outputs = Elements(backward.shapes[input_first ? 1 : 0]);
  return {{{input, weight}, Convolution(backward, input, weight, outputs, Value(backward, 7) == "True")}};
}

std::optional<OperatorCost> CostOf(const OperatorCall& call) {
  Cost cost;
  if (IsProduct(call.name) || IsProductAndSum(call.name)) {
    cost = Product(call, IsProduct(call.name) ? 0 : 1);
  } else if (call.name == "aten::convolution") {
    cost = ForwardConvolution(call);
  } else if (IsAttention(call.name)) {
    cost = Attention(call, call.name.ends_with("backward"));
  } else {
    cost = BackwardConvolution(call);
  }
  constexpr double kImpossible = 1e21;
  return cost && cost->flops >= 0 && cost->flops < kImpossible && cost->bytes < kImpossible ? cost : std::nullopt;
}

}  // namespace unidle
