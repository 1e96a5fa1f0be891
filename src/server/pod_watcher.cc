// Kubernetes forgets a pod when it is deleted, so pods and nodes are watched rather than asked for.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/service.h"
#include "clients/kube_watch.h"
#include "formats/kubernetes/api/fields.h"
#include "formats/kubernetes/object_reader.h"
#include "server/collector.h"

namespace unidle::server {
namespace {

constexpr Duration kTick = std::chrono::milliseconds{200};
// A deleted pod is nowhere else, so it does not wait longer than this to be stored.
constexpr Duration kLongestUnstored = std::chrono::seconds{2};
// Beginning anew is what frees the names of pods that have gone.
constexpr Duration kRenewal = std::chrono::hours{24};
// Past this many changes that the store would not take, they are given up.
constexpr std::size_t kMostUnstored = 1'000'000;

struct WatchedNode {
  Node node;
  Time since;  // Of its present health.
  bool is_ready = true;
  bool is_gone = false;
  bool is_in_list = true;
};

std::optional<Outage> OutageOf(const WatchedNode& watched, Time until) {
  const NodeState& state = watched.node.now;
  if (watched.is_gone || (!state.down && state.unhealthy_gpus == 0)) {
    return std::nullopt;
  }
  return Outage{
      watched.node.name, {watched.since, std::max(until, watched.since)}, state.down ? 0 : state.unhealthy_gpus};
}

// The changes since the last reading was stored.
class Changes {
 public:
  explicit Changes(const std::string& server) { seen_.sources.push_back({.name = server}); }

  void BeginPods() {
    // Those that are still there will be in the list.
    for (Run& run : seen_.runs) {
      Depart(run, Outcome::kUnknown, last_current_);
    }
    open_pods_.clear();
    seen_.notes = {};
    is_whole_list_ = true;
    is_listed_ = false;
    covered_from_ = Now() - std::chrono::seconds{1};
  }

  void PutPod(Json pod, bool is_deleted) {
    const std::string uid = pod["metadata"]["uid"].Text();
    const bool was_open = open_pods_.erase(uid) > 0;
    const std::size_t before = seen_.runs.size();
    Read(pod, !was_open && !is_deleted);
    if (seen_.runs.size() == before) {
      return;
    }
    Run& run = seen_.runs.back();
    // With no container that says when it ended, it ended as we hear of it.
    if (was_open && run.end && run.end == std::max(run.start, run.submit)) {
      run.end = std::max(*run.end, Now());
    }
    if (is_deleted) {
      const bool disrupted = kube::ConditionOf(pod, "DisruptionTarget")["status"].IsTrue();
      Depart(run, disrupted ? Outcome::kInterrupted : Outcome::kCancelled, Now());
      first_departure_ = Matters(run) ? std::min(first_departure_, Now()) : first_departure_;
    } else if (run.is_open()) {
      open_pods_.insert(uid);
    }
  }

  void BeginNodes() {
    for (auto& [name, watched] : nodes_) {
      watched.is_in_list = false;
    }
  }

  void EndNodes() {
    for (auto& [name, watched] : nodes_) {
      watched.is_gone |= !watched.is_in_list;
    }
  }

  void PutNode(Json object, bool is_deleted) {
    Read(object, true);
    for (Node& node : std::exchange(seen_.nodes, {})) {
      const Time now = Now();
      const Json ready = kube::ConditionOf(object, "Ready");
      const bool is_ready = !ready.present() || ready["status"].IsTrue();
      const auto [entry, is_new] = nodes_.try_emplace(node.name);
      if (const std::optional<Outage> outage = OutageOf(entry->second, now)) {
        seen_.outages.push_back(*outage);
      }
      if (!is_new && entry->second.is_ready && !is_ready) {
        seen_.failures.push_back({node.name, now});
      }
      entry->second = {std::move(node), now, is_ready, is_deleted};
      first_departure_ = is_deleted ? std::min(first_departure_, now) : first_departure_;
    }
  }

  void NoteCurrent() {
    last_current_ = Now();
    is_listed_ = true;
  }

  [[nodiscard]] bool has_unstored_pods() const { return is_listed_ && !seen_.runs.empty(); }
  [[nodiscard]] bool is_urgent() const { return Now() - first_departure_ >= kLongestUnstored; }
  [[nodiscard]] bool is_overfull() const { return seen_.runs.size() > kMostUnstored; }

  // As of the last moment at which both watches were current.
  Status Flush(store::Store& store) {
    const Time now = last_current_;
    first_departure_ = kDistantFuture;
    std::erase_if(seen_.runs, [&](const Run& run) { return !Matters(run); });
    Records records = seen_;
    for (const auto& [name, watched] : nodes_) {
      records.nodes.push_back(watched.node);
      if (const std::optional<Outage> outage = OutageOf(watched, now)) {
        records.outages.push_back(*outage);
      }
    }
    records.sources = {{.name = seen_.sources[0].name,
                        .format = "Kubernetes API",
                        .records = std::ssize(nodes_) + std::ssize(open_pods_),
                        .skipped = seen_.sources[0].skipped}};
    records.scheduler = Scheduler::kKubernetes;
    records.has_job_history = records.has_queue_listing = records.has_node_events = true;
    records.queried = {covered_from_, now};
    UNIDLE_TRY(store.Add(records, {.source = "kubernetes", .at = now, .only_changes = !is_whole_list_, .cursor = now}));
    seen_.runs = {};
    seen_.outages.clear();
    seen_.failures.clear();
    seen_.node_aliases.clear();
    std::erase_if(nodes_, [](const auto& entry) { return entry.second.is_gone; });
    is_whole_list_ = false;
    covered_from_ = now;
    return {};
  }

 private:
  static void Depart(Run& run, Outcome outcome, Time time) {
    run.origin = Origin::kKeptPod;
    if (run.is_open()) {
      run.outcome = outcome;
      run.end = std::max({Maybe<Time>(time), run.start, run.submit});
    }
  }

  // An object that changes is warned of only once.
  void Read(Json object, bool may_warn) {
    const Notes before = seen_.notes;
    if (const auto read = kubernetes::TryObject(object, seen_); read && !*read) {
      seen_.notes.Skip(read->error().cause, seen_.sources[0].name, 1, read->error().value);
      seen_.sources[0].skipped += may_warn ? 1 : 0;
    }
    if (!may_warn) {
      seen_.notes = before;
    }
  }

  // A pod with no GPU matters only where it can strand one.
  [[nodiscard]] bool Matters(const Run& run) const {
    if (run.gpus > 0 || run.holds_for_fractions || run.counted_in == GpuCount::kUnknown) {
      return true;
    }
    const auto node = nodes_.find(run.nodes);
    return node != nodes_.end() && node->second.node.gpus > 0;
  }

  Records seen_;
  std::map<Name, WatchedNode> nodes_;
  std::set<std::string> open_pods_;  // By uid.
  bool is_whole_list_ = false;
  bool is_listed_ = false;  // No list of pods is half read.
  Time covered_from_;
  Time last_current_;
  Time first_departure_ = kDistantFuture;
};

class PodWatcher : public Collector {
 public:
  explicit PodWatcher(std::unique_ptr<KubeApi> api) : api_(std::move(api)) {}

  [[nodiscard]] std::string name() const override { return "kubernetes"; }

  Status Collect(store::Store& store) override {
    if (!watching_) {
      watching_ = std::make_unique<Watching>(*api_);
    }
    while (!Poll()) {
      for (const KubeWatch* watch : {&watching_->nodes, &watching_->pods}) {
        if (!watch->failure().problem.empty()) {
          const std::string problem = api_->server() + ": " + watch->failure().problem;
          UNIDLE_TRY(Finish(store));
          return ExternalError(problem);
        }
      }
      if (IsStopping()) {
        return {};
      }
    }
    Status stored = watching_->changes.Flush(store);
    if (stored ? Now() - watching_->began >= kRenewal : watching_->changes.is_overfull()) {
      watching_ = std::make_unique<Watching>(*api_);
    }
    return stored;
  }

  void Wait(Time until) override {
    while (Now() < until && !IsStopping() && !(Poll() && watching_->changes.is_urgent())) {
    }
  }

  Status Finish(store::Store& store) override {
    return Poll() || (watching_ && watching_->changes.has_unstored_pods()) ? watching_->changes.Flush(store) : Status();
  }

 private:
  struct Watching {
    explicit Watching(KubeApi& api)
        : changes(api.server()),
          nodes(api, "/api/v1/nodes", false,
                {[this] { changes.BeginNodes(); }, [this] { changes.EndNodes(); },
                 [this](Json node) { changes.PutNode(node, false); },
                 [this](Json node) { changes.PutNode(node, true); }}),
          pods(api, "/api/v1/pods", false,
               {[this] { changes.BeginPods(); }, [] {}, [this](Json pod) { changes.PutPod(pod, false); },
                [this](Json pod) { changes.PutPod(pod, true); }}) {}

    Time began = Now();
    Changes changes;
    KubeWatch nodes;
    KubeWatch pods;
  };

  // Whether all that has happened is known.
  bool Poll() {
    api_->Poll(kTick);
    const bool is_current = watching_ && watching_->nodes.is_current() && watching_->pods.is_current();
    if (is_current) {
      watching_->changes.NoteCurrent();
    }
    return is_current;
  }

  std::unique_ptr<KubeApi> api_;
  std::unique_ptr<Watching> watching_;
};

}  // namespace

std::unique_ptr<Collector> KubernetesCollector(std::unique_ptr<KubeApi> api) {
  return std::make_unique<PodWatcher>(std::move(api));
}

}  // namespace unidle::server
