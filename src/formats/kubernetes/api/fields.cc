#include "formats/kubernetes/api/fields.h"

#include <array>
#include <cmath>

#include "base/text.h"
#include "base/time_reader.h"
#include "formats/kubernetes/resources.h"

namespace unidle::kube {
namespace {

constexpr auto kAnnotationPrefixes = std::to_array<std::string_view>(
    {"unidle/", "kai.scheduler/", "pod-group", "gpu-", "scheduling.", "priorityClassName",
     "kubernetes.io/config.mirror", "volume.kubernetes.io/selected", "volume.beta.kubernetes.io/storage-class",
     "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"});

// The margin keeps an amount that is whole but for rounding, as 100m is in thousandths, from gaining one.
std::int64_t RoundUp(Json quantity, double scale) {
  const double amount =
      std::min(kubernetes::ParseQuantity(quantity.Text()).value_or(0) * scale, static_cast<double>(kMostAmount));
  const double nearest = std::round(amount);
  return static_cast<std::int64_t>(std::abs(amount - nearest) <= amount * 1e-15 ? nearest : std::ceil(amount));
}

void AddRequirements(Json array, bool on_name, Selector& selector) {
  const Words names = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  for (const Json rule : array.Items()) {
    const auto op = static_cast<Operator>(std::ranges::find(names, rule["operator"].String()) - names.begin());
    const bool known = !on_name || rule["key"].String() == "metadata.name";
    selector.all.push_back({rule["key"].Text(), known ? op : Operator::kUnknown, rule["values"].Texts(), on_name});
  }
}

Taint ReadTaint(Json taint) { return {taint["key"].Text(), taint["value"].Text(), taint["effect"].Text()}; }

}  // namespace

std::int64_t MilliOf(Json quantity) { return RoundUp(quantity, 1000); }
std::int64_t WholeOf(Json quantity) { return RoundUp(quantity, 1); }

Amounts ReadAmounts(Json object) {
  Amounts amounts;
  for (const auto& [name, value] : object.Members()) {
    amounts.emplace_back(name, name == "cpu" ? MilliOf(value) : WholeOf(value));
  }
  std::ranges::sort(amounts);
  return amounts;
}

int IntegerOf(Json number, int otherwise) {
  return static_cast<int>(std::clamp<double>(number.Number().value_or(otherwise), -INT32_MAX, INT32_MAX));
}

Maybe<Time> ReadTime(Json text) {
  return text.present() ? Maybe<Time>(TimeReader().Parse(text.String())) : Maybe<Time>();
}

Labels ReadLabels(Json object) {
  Labels labels;
  for (const auto& [key, value] : object.Members()) {
    labels.emplace_back(key, value.String());
  }
  std::ranges::sort(labels);
  return labels;
}

Json ConditionOf(Json object, std::string_view type) {
  const std::vector<Json> conditions = object["status"]["conditions"].Items();
  const auto found = std::ranges::find(conditions, type, [](Json condition) { return condition["type"].String(); });
  return found == conditions.end() ? Json() : *found;
}

Meta ReadMeta(Json object) {
  const Json metadata = object["metadata"];
  Meta meta{.name_space = metadata["namespace"].Text(),
            .name = metadata["name"].Text(),
            .uid = metadata["uid"].Text(),
            .created = ReadTime(metadata["creationTimestamp"]).value_or({}),
            .deleted = ReadTime(metadata["deletionTimestamp"]),
            .labels = ReadLabels(metadata["labels"])};
  for (const auto& [key, value] : metadata["annotations"].Members()) {
    if (std::ranges::any_of(kAnnotationPrefixes,
                            [name = key](std::string_view prefix) { return name.starts_with(prefix); })) {
      meta.annotations.emplace_back(key, value.String());
    }
  }
  std::ranges::sort(meta.annotations);
  for (const Json owner : metadata["ownerReferences"].Items()) {
    if (owner["controller"].IsTrue()) {
      meta.owner = {owner["kind"].Text(), owner["name"].Text(), owner["uid"].Text()};
    }
  }
  return meta;
}

Selector ReadSelector(Json selector) {
  Selector read{.nothing = !selector.present()};
  for (auto& [key, value] : ReadLabels(selector["matchLabels"])) {
    read.all.push_back({std::move(key), Operator::kIn, {std::move(value)}});
  }
  AddRequirements(selector["matchExpressions"], false, read);
  return read;
}

Selector ReadNodeTerm(Json term) {
  Selector read;
  AddRequirements(term["matchExpressions"], false, read);
  AddRequirements(term["matchFields"], true, read);
  read.nothing = read.all.empty();
  return read;
}

std::optional<NodeSelector> ReadNodeSelector(Json selector) {
  if (!selector.present()) {
    return std::nullopt;
  }
  NodeSelector read;
  for (const Json term : selector["nodeSelectorTerms"].Items()) {
    read.any.push_back(ReadNodeTerm(term));
  }
  return read;
}

std::vector<Taint> ReadTaints(Json array) {
  std::vector<Taint> taints;
  for (const Json taint : array.Items()) {
    taints.push_back(ReadTaint(taint));
  }
  return taints;
}

// One with an operator that is not known tolerates nothing.
std::vector<Toleration> ReadTolerations(Json array) {
  std::vector<Toleration> tolerations;
  for (const Json toleration : array.Items()) {
    if (const std::string_view op = toleration["operator"].String(); IsOneOf(op, {"", "Equal", "Exists"})) {
      tolerations.push_back({ReadTaint(toleration), op == "Exists"});
    }
  }
  return tolerations;
}

}  // namespace unidle::kube
