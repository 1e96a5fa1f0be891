#pragma once

#include "base/json.h"
#include "model/kube/objects.h"

// The fields that several kinds of API object share. The server has checked their form, so none of this fails; an
// operator that is not known is kept as such.
namespace unidle::kube {

constexpr std::int64_t kMostAmount = std::int64_t{1} << 52U;

// A quantity in thousandths or in whole units, rounded up, and held to that.
std::int64_t MilliOf(Json quantity);
std::int64_t WholeOf(Json quantity);
Amounts ReadAmounts(Json object);
int IntegerOf(Json number, int otherwise = 0);
Maybe<Time> ReadTime(Json text);
Labels ReadLabels(Json object);
Json ConditionOf(Json object, std::string_view type);

Meta ReadMeta(Json object);
// An absent one matches nothing.
Selector ReadSelector(Json selector);
Selector ReadNodeTerm(Json term);
std::optional<NodeSelector> ReadNodeSelector(Json selector);
std::vector<Taint> ReadTaints(Json array);
std::vector<Toleration> ReadTolerations(Json array);

}  // namespace unidle::kube
