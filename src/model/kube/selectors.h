#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Kubernetes objects, as far as a scheduler cares about them.
namespace unidle::kube {

template <typename Value>
using Named = std::vector<std::pair<std::string, Value>>;  // Sorted by name.
using Labels = Named<std::string>;
// CPUs are in thousandths, and all else in whole units.
using Amounts = Named<std::int64_t>;

template <typename Value>
const Value* Find(const Named<Value>& entries, std::string_view name) {
  const auto found =
      std::ranges::lower_bound(entries, name, {}, [](const auto& entry) { return std::string_view(entry.first); });
  return found != entries.end() && found->first == name ? &found->second : nullptr;
}

// Empty or 0 where there is none.
std::string_view ValueOf(const Labels& labels, std::string_view key);
std::int64_t AmountOf(const Amounts& amounts, std::string_view name);

enum class Operator : std::uint8_t { kIn, kNotIn, kExists, kDoesNotExist, kGt, kLt, kUnknown };

struct Requirement {
  std::string key;
  Operator op = Operator::kIn;
  std::vector<std::string> values;
  bool on_name = false;  // It is about the node's name, not a label.

  auto operator<=>(const Requirement&) const = default;
};

struct Selector {
  std::vector<Requirement> all;
  bool nothing = false;

  [[nodiscard]] bool Matches(const Labels& labels, std::string_view name = {}) const;
  [[nodiscard]] bool is_understood() const;
  auto operator<=>(const Selector&) const = default;
};

struct NodeSelector {
  std::vector<Selector> any;

  static NodeSelector ForNode(const std::string& name);
  [[nodiscard]] bool Matches(const Labels& labels, std::string_view name) const;
  // Whether each of its terms lists nodes by name, so that no new node could match.
  [[nodiscard]] bool NamesNodes() const;
  auto operator<=>(const NodeSelector&) const = default;
};

struct Taint {
  std::string key;
  std::string value;
  std::string effect;

  [[nodiscard]] bool is_hard() const { return effect != "PreferNoSchedule" && effect != "None"; }
  auto operator<=>(const Taint&) const = default;
};

struct Toleration {
  Taint taint;  // An empty key or effect stands for any.
  bool any_value = false;

  auto operator<=>(const Toleration&) const = default;
};

bool Tolerates(const std::vector<Toleration>& tolerations, const Taint& taint);
// The first taint that keeps the pod away, if any.
const Taint* Repelling(const std::vector<Taint>& taints, const std::vector<Toleration>& tolerations);

}  // namespace unidle::kube
