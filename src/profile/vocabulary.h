#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/names.h"
#include "profile/causes.h"

// What the names in a trace mean.
namespace unidle::profile {

enum class Arithmetic : std::uint8_t { kUnknown, kTensor, kFp32, kFp64 };

struct KernelTraits {
  bool is_collective = false;
  bool is_matrix = false;
  Arithmetic arithmetic = Arithmetic::kUnknown;  // kFp32 only for matrix work.
};

enum class CallKind : std::uint8_t { kOther, kLaunch, kCopy, kSynchronize, kAllocate };

KernelTraits TraitsOfKernel(std::string_view name);
CallKind KindOfCall(std::string_view name);
// The cause of a GPU's idleness under this span, where its name tells it.
std::optional<Cause> CauseOfOperator(std::string_view name);
std::optional<Cause> CauseOfAnnotation(std::string_view name);
std::optional<Cause> CauseOfFrame(std::string_view name);
std::optional<Cause> CauseOfOverhead(std::string_view name);
// Whether an operator does arithmetic, as opposed to making a view, allocating or waiting.
bool Computes(std::string_view name);
// Without "void", namespaces and parameters.
std::string ShortKernelName(std::string_view name);

// Remembers a function's answer for each name.
template <typename T>
class Memo {
 public:
  Memo(const Names& names, T (*function)(std::string_view))
      : names_(names), function_(function), answers_(names.size()) {}

  const T& operator()(Name name) {
    std::optional<T>& answer = answers_[IndexOf(name)];
    return answer.has_value() ? *answer : answer.emplace(function_(names_[name]));
  }

 private:
  const Names& names_;
  T (*function_)(std::string_view);
  std::vector<std::optional<T>> answers_;
};

}  // namespace unidle::profile
