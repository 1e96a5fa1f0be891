#include "model/kube/selectors.h"

#include <optional>

#include "base/text.h"

namespace unidle::kube {
namespace {

bool Meets(const Requirement& rule, std::optional<std::string_view> value) {
  const bool listed = value && std::ranges::find(rule.values, *value) != rule.values.end();
  switch (rule.op) {
    case Operator::kIn:
      return listed;
    case Operator::kNotIn:
      return !listed;
    case Operator::kExists:
      return value.has_value();
    case Operator::kDoesNotExist:
      return !value;
    case Operator::kGt:
    case Operator::kLt: {
      const auto number = ParseInteger(value.value_or(""));
      const auto bound = rule.values.size() == 1 ? ParseInteger(rule.values[0]) : std::nullopt;
      return number && bound && (rule.op == Operator::kGt ? *number > *bound : *number < *bound);
    }
    case Operator::kUnknown:
      break;
  }
  return false;
}

}  // namespace

std::string_view ValueOf(const Labels& labels, std::string_view key) {
  const std::string* value = Find(labels, key);
  return value == nullptr ? std::string_view() : *value;
}

std::int64_t AmountOf(const Amounts& amounts, std::string_view name) {
  const std::int64_t* amount = Find(amounts, name);
  return amount == nullptr ? 0 : *amount;
}

bool Selector::Matches(const Labels& labels, std::string_view name) const {
  return !nothing && std::ranges::all_of(all, [&](const Requirement& rule) {
    if (rule.on_name) {
      return Meets(rule, name);
    }
    const std::string* value = Find(labels, rule.key);
    return value == nullptr ? Meets(rule, std::nullopt) : Meets(rule, *value);
  });
}

bool Selector::is_understood() const { return std::ranges::count(all, Operator::kUnknown, &Requirement::op) == 0; }

NodeSelector NodeSelector::ForNode(const std::string& name) {
  return {{Selector{{Requirement{.values = {name}, .on_name = true}}}}};
}

bool NodeSelector::Matches(const Labels& labels, std::string_view name) const {
  return std::ranges::any_of(any, [&](const Selector& term) { return term.Matches(labels, name); });
}

bool NodeSelector::NamesNodes() const {
  return std::ranges::all_of(any, [](const Selector& term) {
    return std::ranges::any_of(term.all, [](const Requirement& rule) {
      return rule.op == Operator::kIn && (rule.on_name || rule.key == "kubernetes.io/hostname");
    });
  });
}

bool Tolerates(const std::vector<Toleration>& tolerations, const Taint& taint) {
  return std::ranges::any_of(tolerations, [&](const Toleration& toleration) {
    const auto& [key, value, effect] = toleration.taint;
    return (effect.empty() || effect == taint.effect) && (key.empty() || key == taint.key) &&
           (toleration.any_value || value == taint.value);
  });
}

const Taint* Repelling(const std::vector<Taint>& taints, const std::vector<Toleration>& tolerations) {
  const auto found = std::ranges::find_if(
      taints, [&](const Taint& taint) { return taint.is_hard() && !Tolerates(tolerations, taint); });
  return found == taints.end() ? nullptr : &*found;
}

}  // namespace unidle::kube
