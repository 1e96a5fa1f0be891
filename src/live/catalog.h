#pragma once

#include <deque>
#include <set>

#include "live/stock.h"

namespace unidle::live {

using TermsId = std::uint32_t;
using TallyId = std::uint32_t;

// Something other than the pod's own selectors that keeps it to some nodes.
struct Tie {
  kube::NodeSelector nodes;
  std::string what;  // Completes "out of reach of".

  auto operator<=>(const Tie&) const = default;
};

// All that decides where a pod may go, and where others may go beside it.
struct Terms {
  std::shared_ptr<const kube::Demands> demands;
  std::string name_space;
  kube::Labels labels;  // Those that some pod's rules look at.
  std::vector<Tie> ties;
  std::vector<kube::PodTerm> affinity;   // Beside that of its demands.
  std::vector<std::string> attachments;  // A CSI driver for each volume.
  std::vector<std::string> sole_claims;  // Volume claims that only one pod may use.
  std::vector<Want> wants;
  GpuCount gpus;
  bool leaving = false;
  bool spares_gpus = false;  // It must leave CPUs and memory for free GPUs.

  [[nodiscard]] bool NamesNodes() const;
  auto operator<=>(const Terms&) const = default;
};

enum class Cause : std::uint8_t {
  kNone,
  kCordoned,
  kNotReady,
  kTaint,  // `subject` is its place among the node's.
  kSelector,
  kTie,  // `subject` is its place among the pod's, as for the next three.
  kWant,
  kPort,
  kSpread,
  kTooSmall,  // `subject` is the resource, as for the next two.
  kResource,
  kReserve,
  kSoleClaim,
  kUnlabelled,  // `subject` is the term of its affinity, as for the next.
  kAffinity,
  kAntiAffinity,
  kRepelled,  // By the anti-affinity of a pod that is there.
  kClosed,
};

struct Objection {
  Cause cause = Cause::kNone;
  std::uint16_t subject = 0;

  explicit operator bool() const { return cause != Cause::kNone; }
};

// Numbers the distinct Terms of a site's pods, and works out for each what does not depend on the other pods.
class Catalog {
 public:
  // A count of pods in each domain of a level.
  struct Tally {
    std::vector<kube::PodTerm> terms;  // It counts the pods that match all of these,
    bool of_holders = false;           // or else those that have the one term as their anti-affinity.
    LevelId level = 0;
    std::uint32_t scope = 0;  // For a spread: only pods that stay, on these nodes.

    auto operator<=>(const Tally&) const = default;
  };
  struct Scope {
    std::vector<char> has;  // By node.
    std::size_t domains = 0;
  };
  // What labels and taints say, by node.
  struct Filter {
    std::vector<Objection> objections;
    std::size_t allowed = 0;      // How many nodes have none.
    std::vector<float> dislikes;  // Empty where it likes all alike.
  };
  struct Entry {
    const Terms* terms = nullptr;
    std::vector<std::pair<ResourceId, std::int64_t>> amounts;
    // The rest is there once Prepared has been called.
    const Filter* filter = nullptr;
    std::vector<TallyId> affinity;
    bool is_own_kind = true;  // It matches its own affinity, so that it may be the first.
    std::vector<TallyId> anti_affinity;
    std::vector<std::pair<int, TallyId>> preferred;
    std::vector<std::pair<TallyId, int>> spread;  // With 1 if it counts itself.
    // These two follow the tallies as they are added.
    std::vector<TallyId> counted_in;
    std::vector<TallyId> repelled_by;
    std::size_t tallies_seen = 0;
  };

  Catalog(const Mirror& mirror, Site& site) : namespaces_(mirror.All<kube::Namespace>()), site_(site) {}

  // Never 0.
  TermsId Intern(Terms terms);
  [[nodiscard]] const Terms& terms(TermsId id) const { return *entries_[id - 1].terms; }
  // For a pod that is on a node, and for one that is to be placed.
  const Entry& Placed(TermsId id);
  const Entry& Prepared(TermsId id);
  // Why it could not have the node even if that were empty.
  Objection ObjectionWhenEmpty(const Entry& prepared, NodeId node) const;

  [[nodiscard]] const std::deque<const Tally*>& tallies() const { return tallies_; }
  [[nodiscard]] const Scope& scope(std::uint32_t id) const { return scopes_[id - 1]; }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  [[nodiscard]] bool Matches(const kube::PodTerm& term, const Terms& pod) const;
  TallyId TallyOf(Tally tally);
  std::uint32_t ScopeOf(const kube::Demands& demands, const kube::Spread& spread);
  const Filter& FilterOf(const Terms& terms);
  void Prepare(Entry& entry);

  Mirror::Table<kube::Namespace> namespaces_;
  Site& site_;
  std::map<Terms, TermsId> ids_;
  std::deque<Entry> entries_;
  std::map<std::pair<kube::NodeWishes, std::vector<Tie>>, Filter> filters_;
  std::map<Tally, TallyId> tally_ids_;
  std::deque<const Tally*> tallies_;
  std::map<std::pair<LevelId, std::vector<char>>, std::uint32_t> scope_ids_;
  std::deque<Scope> scopes_;
};

// The label keys that a pod's rules look at in other pods.
void AddWatchedKeys(const kube::Demands& demands, std::set<std::string, std::less<>>& keys);

}  // namespace unidle::live
