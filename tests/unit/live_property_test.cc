// The engine against a made-up API server, which takes its time, refuses things and loses nodes.

#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "base/random.h"
#include "live/engine.h"

namespace unidle::live {
namespace {

using namespace std::chrono_literals;

constexpr const char* kGpu = "nvidia.com/gpu";
constexpr std::int64_t kNodeGpus = 8;
constexpr std::int64_t kNodeMillicpus = 32'000;

std::int64_t Asked(const Pod& pod, const char* resource) { return kube::AmountOf(pod.demands->requests, resource); }

class Cluster {
 public:
  explicit Cluster(std::uint64_t seed) : random_(seed) {
    settings_.gang_timeout = 5s;
    if (seed % 2 == 0) {
      settings_.queues = {{.name = "a", .quota = 8}, {.name = "b", .quota = 16}};
    }
    for (int i = 0; i < 5; ++i) {
      AddNode();
    }
    Restart();
  }

  void Disturb() {
    const std::uint64_t roll = random_.Below(100);
    if (roll < 40) {
      AddWorkload();
    } else if (roll < 75) {
      EndAPod();
    } else if (roll < 80) {
      AddNode();
    } else if (roll < 85) {
      LoseANode();
    } else if (roll < 90) {
      Restart();
    }
  }

  // With faults, a write may wait for later turns or be refused.
  void Turn(bool faults) {
    now_ += 700ms;
    engine_->Refresh(now_);
    Carry(engine_->Step(), faults);
    Carry(engine_->Tell(), faults);
    engine_->Refresh(now_);
    for (; !bindings_.empty() && !(faults && Chance(30)); bindings_.pop_front()) {
      Bind(bindings_.front(), faults);
    }
    for (const PodPtr& pod : Pods()) {
      if (pod->deleted && !(faults && Chance(60))) {
        Replace(*pod);
      }
    }
  }

  void ExpectSettled() {
    std::map<std::string, std::pair<int, int>> placed_and_all;
    for (const PodPtr& pod : Pods()) {
      EXPECT_FALSE(pod->deleted) << pod->name << " is still being evicted";
      const bool is_in_gang = !pod->Tag("unidle/gang-size").empty();
      if (is_in_gang) {
        placed_and_all[pod->owner.uid].first += pod->node.empty() ? 0 : 1;
        ++placed_and_all[pod->owner.uid].second;
      }
      if (!pod->node.empty()) {
        continue;
      }
      EXPECT_FALSE(pod->notice.message.empty()) << pod->name;
      for (const auto& [name, node] : mirror_.All<kube::Node>()) {
        EXPECT_TRUE(is_in_gang || !Fits(*pod, name) || pod->notice.message.contains("is kept for"))
            << pod->name << " fits " << name << ": " << pod->notice.message;
      }
    }
    for (const auto& [gang, counts] : placed_and_all) {
      EXPECT_TRUE(counts.first == 0 || counts.first == counts.second) << gang;
    }
  }

  int bound = 0;
  int evicted = 0;

 private:
  bool Chance(std::uint64_t percent) { return random_.Below(100) < percent; }
  std::string NewName(const char* prefix) { return prefix + std::to_string(++serial_); }

  [[nodiscard]] std::vector<PodPtr> Pods() const {
    std::vector<PodPtr> pods;
    for (const auto& [key, pod] : mirror_.All<Pod>()) {
      pods.push_back(pod);
    }
    return pods;
  }

  void Put(Pod pod) {
    pod.version = NewName("");
    mirror_.Put(std::move(pod));
  }

  void Create(Pod pod) {
    pod.name = pod.uid = NewName("p");
    pod.created = now_;
    pod.node.clear();
    pod.deleted = {};
    pod.notice = {};
    Put(std::move(pod));
  }

  void Replace(const Pod& pod) {
    mirror_.Bury(pod);
    Create(pod);
  }

  void Restart() {
    bindings_.clear();
    engine_.emplace(mirror_, settings_, Books::Usage(), now_);
  }

  void AddNode() {
    kube::Node node{{.name = NewName("n")}, {{"cpu", kNodeMillicpus}, {kGpu, kNodeGpus}, {"pods", 110}}};
    node.labels = {{"host", node.name}, {"rack", std::to_string(random_.Below(2))}};
    mirror_.Put(std::move(node));
  }

  void LoseANode() {
    const auto& nodes = mirror_.All<kube::Node>();
    if (nodes.size() < 3) {
      return;
    }
    const std::string name = std::next(nodes.begin(), static_cast<std::ptrdiff_t>(random_.Below(nodes.size())))->first;
    mirror_.Remove({kTypeOf<kube::Node>, name});
    for (const PodPtr& pod : Pods()) {
      if (pod->node == name) {
        Replace(*pod);
      }
    }
  }

  void AddWorkload() {
    const std::string owner = NewName("w");
    Pod pod{{.name_space = Chance(50) ? "a" : "b", .owner = {"ReplicaSet", owner, owner}}, "", "unidle"};
    kube::Demands demands{{{"cpu", Chance(20) ? 12'000 : 2000}, {kGpu, std::int64_t{1} << random_.Below(4)}}};
    if (Chance(15)) {
      demands.ports.push_back({80, "TCP"});
    }
    pod.demands = std::make_shared<const kube::Demands>(demands);
    pod.priority = static_cast<int>(random_.Below(3));
    const std::uint64_t size = Chance(30) ? 2 + random_.Below(3) : 1;
    if (Chance(30)) {
      pod.annotations.emplace_back("unidle/checkpoint-cost", "1s");
    }
    if (size > 1) {
      pod.annotations.emplace_back("unidle/gang-size", std::to_string(size));
    }
    if (size > 1 && Chance(30)) {
      pod.annotations.emplace_back("unidle/topology-required", "rack");
    }
    for (std::uint64_t i = 0; i < size; ++i) {
      Create(pod);
    }
  }

  void EndAPod() {
    const std::vector<PodPtr> pods = Pods();
    const std::string owner = pods.empty() ? "" : pods[random_.Below(pods.size())]->owner.uid;
    for (const PodPtr& pod : pods) {
      if (pod->owner.uid == owner) {
        mirror_.Bury(*pod);
      }
    }
  }

  [[nodiscard]] bool Fits(const Pod& pod, const std::string& node) const {
    std::int64_t gpus = Asked(pod, kGpu);
    std::int64_t millicpus = Asked(pod, "cpu");
    std::size_t ports = pod.demands->ports.size();
    for (const auto& [key, other] : mirror_.All<Pod>()) {
      if (other->node == node) {
        gpus += Asked(*other, kGpu);
        millicpus += Asked(*other, "cpu");
        ports += other->demands->ports.size();
      }
    }
    return mirror_.Find<kube::Node>(node) && gpus <= kNodeGpus && millicpus <= kNodeMillicpus && ports <= 1;
  }

  void Bind(const Binding& binding, bool faults) {
    if (!engine_->Confirm(binding)) {
      return;
    }
    if (faults && Chance(3)) {
      engine_->Refused(binding, "no");
      return;
    }
    Pod pod = *mirror_.Find<Pod>(binding.pod->key());
    EXPECT_TRUE(pod.node.empty() && Fits(pod, binding.node)) << pod.name << " on " << binding.node;
    for (const PodPtr& other : pod.Tag("unidle/topology-required").empty() ? std::vector<PodPtr>() : Pods()) {
      if (other->owner == pod.owner && !other->node.empty() && !other->deleted) {
        EXPECT_EQ(mirror_.Find<kube::Node>(other->node)->Tag("rack"),
                  mirror_.Find<kube::Node>(binding.node)->Tag("rack"));
      }
    }
    pod.node = binding.node;
    pod.scheduled = now_;
    Put(std::move(pod));
    ++bound;
  }

  void Evict(const Eviction& eviction) {
    for (std::size_t i = 0; i < eviction.pods.size(); ++i) {
      Pod pod = *mirror_.Find<Pod>(eviction.pods[i]->key());
      const std::string_view cause = eviction.causes[i];
      EXPECT_FALSE(pod.node.empty());
      EXPECT_TRUE(cause != "priority" || pod.priority < eviction.in_favour_of->priority);
      EXPECT_TRUE(cause != "reclaim" || pod.name_space != eviction.in_favour_of->name_space);
      EXPECT_TRUE((cause != "move" && cause != "order") || !pod.Tag("unidle/checkpoint-cost").empty());
      pod.deleted = now_ + 30s;
      Put(std::move(pod));
      ++evicted;
    }
  }

  void Carry(const Actions& actions, bool faults) {
    bindings_.insert(bindings_.end(), actions.bindings.begin(), actions.bindings.end());
    for (const auto& [told, notice] : actions.notices) {
      Pod pod = *mirror_.Find<Pod>(told->key());
      pod.notice = notice;
      Put(std::move(pod));
    }
    for (const Eviction& eviction : actions.evictions) {
      if (faults && Chance(15)) {
        engine_->Refused(eviction);
      } else if (engine_->Confirm(eviction)) {
        Evict(eviction);
      }
    }
  }

  Random random_;
  Settings settings_;
  Mirror mirror_;
  std::optional<Engine> engine_;
  std::deque<Binding> bindings_;
  Time now_{std::chrono::days{20'000}};
  int serial_ = 0;
};

TEST(LiveEngine, OverfillsNothingAndSettlesWithWholeGangs) {
  const char* more = std::getenv("UNIDLE_TEST_SEEDS");
  int bound = 0;
  int evicted = 0;
  for (std::uint64_t seed = 1; seed <= (more == nullptr ? 8 : std::stoull(more)) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Cluster cluster(seed);
    for (int turn = 0; turn < 120; ++turn) {
      cluster.Disturb();
      cluster.Turn(true);
    }
    for (int turn = 0; turn < 100; ++turn) {
      cluster.Turn(false);
    }
    cluster.ExpectSettled();
    bound += cluster.bound;
    evicted += cluster.evicted;
  }
  EXPECT_GT(bound, 200);
  EXPECT_GT(evicted, 40);
}

}  // namespace
}  // namespace unidle::live
