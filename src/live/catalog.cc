#include "live/catalog.h"

namespace unidle::live {
namespace {

// One soft taint outweighs a preferred term of the greatest weight, as in kube-scheduler's default scoring.
constexpr float kSoftTaintWeight = 150;

bool Selects(const kube::NodeWishes& wishes, const kube::Node& node) {
  return std::ranges::all_of(wishes.required, [&](const auto& rule) { return rule.Matches(node.labels, node.name); });
}

Objection Object(const Terms& terms, const kube::Node& node) {
  const kube::NodeWishes& wishes = terms.demands->nodes;
  if (!Selects(wishes, node)) {
    return {Cause::kSelector};
  }
  if (const kube::Taint* taint = kube::Repelling(node.taints, wishes.tolerations)) {
    if (taint->key == kube::kCordonTaint) {
      return {Cause::kCordoned};
    }
    const bool down = taint->key == kube::kNotReadyTaint || taint->key == kube::kUnreachableTaint;
    return {down ? Cause::kNotReady : Cause::kTaint, static_cast<std::uint16_t>(taint - node.taints.data())};
  }
  for (std::size_t i = 0; i < terms.ties.size(); ++i) {
    if (!terms.ties[i].nodes.Matches(node.labels, node.name)) {
      return {Cause::kTie, static_cast<std::uint16_t>(i)};
    }
  }
  return {};
}

float Dislike(const kube::NodeWishes& wishes, const kube::Node& node) {
  float dislike = 0;
  for (const auto& [weight, selector] : wishes.preferred) {
    dislike -= selector.Matches(node.labels, node.name) ? static_cast<float>(weight) : 0;
  }
  for (const kube::Taint& taint : node.taints) {
    dislike += taint.is_hard() || kube::Tolerates(wishes.tolerations, taint) ? 0 : kSoftTaintWeight;
  }
  return dislike;
}

}  // namespace

bool Terms::NamesNodes() const {
  return std::ranges::any_of(demands->nodes.required, &kube::NodeSelector::NamesNodes) ||
         std::ranges::any_of(ties, &kube::NodeSelector::NamesNodes, &Tie::nodes);
}

void AddWatchedKeys(const kube::Demands& demands, std::set<std::string, std::less<>>& keys) {
  const auto add = [&](const kube::PodTerm& term) {
    for (const kube::Requirement& rule : term.pods.all) {
      keys.insert(rule.key);
    }
  };
  std::ranges::for_each(demands.affinity, add);
  std::ranges::for_each(demands.anti_affinity, add);
  std::ranges::for_each(demands.preferred, add, [](const auto& entry) -> const auto& { return entry.second; });
  std::ranges::for_each(demands.spread, add, &kube::Spread::term);
}

bool Catalog::Matches(const kube::PodTerm& term, const Terms& pod) const {
  if (!term.pods.Matches(pod.labels)) {
    return false;
  }
  const auto space = namespaces_.find(pod.name_space);
  return std::ranges::count(term.namespaces, pod.name_space) > 0 ||
         term.namespace_labels.Matches(space == namespaces_.end() ? kube::Labels() : space->second->labels);
}

TallyId Catalog::TallyOf(Tally tally) {
  const auto [entry, is_new] = tally_ids_.try_emplace(std::move(tally), tallies_.size());
  if (is_new) {
    tallies_.push_back(&entry->first);
  }
  return entry->second;
}

TermsId Catalog::Intern(Terms terms) {
  const auto [found, is_new] = ids_.try_emplace(std::move(terms), entries_.size() + 1);
  if (!is_new) {
    return found->second;
  }
  Entry& entry = entries_.emplace_back(&found->first);
  std::map<ResourceId, std::int64_t> amounts{{Site::kPods, 1}};
  for (const auto& [name, amount] : entry.terms->demands->requests) {
    amounts[site_.Resource(name)] += amount;
  }
  for (const std::string& driver : entry.terms->attachments) {
    ++amounts[site_.Resource(std::string(Site::kAttachments) + driver)];
  }
  // GPUs come last by number, and are the first thing that a node should be said to lack.
  entry.amounts.assign(amounts.rbegin(), amounts.rend());
  for (const kube::PodTerm& term : entry.terms->demands->anti_affinity) {
    TallyOf({{term}, true, site_.LevelOf(term.topology_key)});
  }
  return found->second;
}

const Catalog::Entry& Catalog::Placed(TermsId id) {
  Entry& entry = entries_[id - 1];
  const Terms& pod = *entry.terms;
  for (; entry.tallies_seen < tallies_.size(); ++entry.tallies_seen) {
    const Tally& tally = *tallies_[entry.tallies_seen];
    const bool matches =
        std::ranges::all_of(tally.terms, [&](const kube::PodTerm& term) { return Matches(term, pod); });
    if (tally.of_holders ? std::ranges::count(pod.demands->anti_affinity, tally.terms[0]) > 0
                         : matches && !(tally.scope != 0 && pod.leaving)) {
      entry.counted_in.push_back(static_cast<TallyId>(entry.tallies_seen));
    }
    if (tally.of_holders && matches) {
      entry.repelled_by.push_back(static_cast<TallyId>(entry.tallies_seen));
    }
  }
  return entry;
}

// A node counts for a spread only if it has the label of every spread that is as hard.
std::uint32_t Catalog::ScopeOf(const kube::Demands& demands, const kube::Spread& spread) {
  const LevelId level = site_.LevelOf(spread.term.topology_key);
  Scope scope{std::vector<char>(site_.size())};
  std::set<std::uint32_t> domains;
  for (NodeId id = 0; id < site_.size(); ++id) {
    const kube::Node& node = site_[id];
    const auto is_labelled = [&](const kube::Spread& other) {
      return other.hard != spread.hard || kube::Find(node.labels, other.term.topology_key) != nullptr;
    };
    if (std::ranges::all_of(demands.spread, is_labelled) &&
        (!spread.honours_affinity || Selects(demands.nodes, node)) &&
        (!spread.honours_taints || kube::Repelling(node.taints, demands.nodes.tolerations) == nullptr)) {
      scope.has[id] = 1;
      domains.insert(site_.level(level).domain_of[id]);
    }
  }
  scope.domains = domains.size();
  const auto [entry, is_new] = scope_ids_.try_emplace({level, scope.has}, scopes_.size() + 1);
  if (is_new) {
    scopes_.push_back(std::move(scope));
  }
  return entry->second;
}

const Catalog::Filter& Catalog::FilterOf(const Terms& terms) {
  const auto [entry, is_new] = filters_.try_emplace({terms.demands->nodes, terms.ties});
  Filter& filter = entry->second;
  if (is_new) {
    std::set<float> distinct;
    for (NodeId node = 0; node < site_.size(); ++node) {
      const Objection objection = filter.objections.emplace_back(Object(terms, site_[node]));
      filter.dislikes.push_back(objection ? 0 : Dislike(terms.demands->nodes, site_[node]));
      if (!objection) {
        ++filter.allowed;
        distinct.insert(filter.dislikes.back());
      }
    }
    if (distinct.size() < 2) {
      filter.dislikes = std::vector<float>();
    }
  }
  return filter;
}

void Catalog::Prepare(Entry& entry) {
  const Terms& pod = *entry.terms;
  const kube::Demands& demands = *pod.demands;
  entry.filter = &FilterOf(pod);
  // As in Kubernetes, a pod that is there counts for the pod's own affinity only if it matches every term.
  for (const std::vector<kube::PodTerm>* terms : {&demands.affinity, &pod.affinity}) {
    for (const kube::PodTerm& term : *terms) {
      entry.affinity.push_back(TallyOf({*terms, false, site_.LevelOf(term.topology_key)}));
      entry.is_own_kind &= Matches(term, pod);
    }
  }
  for (const kube::PodTerm& term : demands.anti_affinity) {
    entry.anti_affinity.push_back(TallyOf({{term}, false, site_.LevelOf(term.topology_key)}));
  }
  for (const auto& [weight, term] : demands.preferred) {
    entry.preferred.emplace_back(weight, TallyOf({{term}, false, site_.LevelOf(term.topology_key)}));
  }
  for (const kube::Spread& spread : demands.spread) {
    // Kubernetes counts no pod for an empty selector.
    kube::PodTerm counted = spread.term;
    counted.pods.nothing |= counted.pods.all.empty();
    entry.spread.emplace_back(
        TallyOf({{counted}, false, site_.LevelOf(counted.topology_key), ScopeOf(demands, spread)}),
        Matches(spread.term, pod) ? 1 : 0);
  }
}

const Catalog::Entry& Catalog::Prepared(TermsId id) {
  if (entries_[id - 1].filter == nullptr) {
    Prepare(entries_[id - 1]);
  }
  return Placed(id);
}

Objection Catalog::ObjectionWhenEmpty(const Entry& prepared, NodeId node) const {
  if (const Objection objection = prepared.filter->objections[node]) {
    return objection;
  }
  for (const auto& [resource, amount] : prepared.amounts) {
    if (amount > site_.Allocatable(resource, node)) {
      return {Cause::kTooSmall, static_cast<std::uint16_t>(resource)};
    }
  }
  return {};
}

}  // namespace unidle::live
