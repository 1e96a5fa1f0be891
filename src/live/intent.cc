#include "live/intent.h"

#include <fmt/core.h>

#include <tuple>

#include "base/escape.h"
#include "base/text.h"
#include "live/settings.h"

namespace unidle::live {
namespace {

constexpr std::int64_t kMostInGang = 100'000;
constexpr int kKaiNeverPreempted = 100;

class IntentReader {
 public:
  IntentReader(const Pod& pod, Lookup& lookup) : pod_(pod), lookup_(lookup) {}

  Intent Read() {
    intent_.priority = pod_.priority;
    if (IsOneOf(pod_.owner.kind, {"Job", "PyTorchJob", "TFJob", "JAXJob", "MPIJob"})) {
      owner_ = FindGroup(pod_.owner.kind, pod_.owner.name);
      owner_ = owner_ && owner_->uid == pod_.owner.uid ? owner_ : nullptr;
      intent_.lacks_owner = !owner_;
    }
    intent_.failures_left = owner_ ? owner_->failures_left : std::nullopt;
    ReadGang();
    intent_.sources = (owner_ ? 1 : 0) + (group_ ? 1 : 0);
    CheckNames(pod_);
    if (owner_) {
      CheckNames(*owner_);
    }
    ReadRank();
    ReadPlacement();
    for (const char* key :
         {"gpu-fraction", "gpu-memory", "scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"}) {
      if (!kube::ValueOf(pod_.annotations, key).empty()) {
        intent_.obstacle = Unsupported(std::string("the annotation ") + key);
      }
    }
    if (const std::string& what =
            group_ && !group_->unsupported.empty() ? group_->unsupported : pod_.demands->unsupported;
        !what.empty()) {
      intent_.obstacle = Unsupported(what);
    }
    return std::move(intent_);
  }

 private:
  using Tag = std::pair<std::string_view, std::string_view>;  // The key that was found, and its value.

  std::shared_ptr<const kube::Group> FindGroup(const std::string& kind, std::string_view name) {
    return lookup_.Find<kube::Group>(fmt::format("{}:{}/{}", kind, pod_.name_space, name));
  }

  [[nodiscard]] Tag Find(Words keys) const {
    for (int source = 0; source < 3; ++source) {
      for (const std::string_view key : keys) {
        std::string_view value = source == 1 ? pod_.Tag(key) : "";
        value = source == 0 && group_ ? kube::ValueOf(group_->fields, key) : value;
        value = source == 2 && owner_ ? owner_->Tag(key) : value;
        if (!Trim(value).empty()) {
          return {key, Trim(value)};
        }
      }
    }
    return {};
  }

  void Refuse(Tag tag, std::string_view advice) {
    intent_.obstacle = {reason::kInvalidSpec, fmt::format("Its {} is {}; {}.", tag.first, Quoted(tag.second), advice)};
  }

  [[nodiscard]] std::optional<std::int64_t> ImpliedSize() const {
    if (!owner_ || (owner_->kind == "Job" && !(owner_->indexed && pod_.has_subdomain))) {
      return std::nullopt;
    }
    if (owner_->size) {
      return owner_->size > 0 ? owner_->size : std::nullopt;
    }
    // Where the templates name no scheduler, something else gave the pods theirs.
    const std::int64_t* named = kube::Find(owner_->by_scheduler, pod_.scheduler);
    const std::int64_t size = named != nullptr ? *named : kube::AmountOf(owner_->by_scheduler, "");
    const bool launches = pod_.Tag("training.kubeflow.org/replica-type") == "launcher" ||
                          (owner_->kind == "MPIJob" && pod_.name.ends_with("-launcher"));
    return size > 0 && !launches ? std::optional(size) : std::nullopt;
  }

  // A slip in a name would otherwise start the pod without what it asks for.
  void CheckNames(const kube::Meta& object) {
    for (const kube::Labels* tags : {&object.labels, &object.annotations}) {
      for (const auto& [key, value] : *tags) {
        if (key.starts_with("unidle/") &&
            !IsOneOf(Cut(key, '/').second, {"queue", "gang", "gang-size", "preemptible", "topology-required",
                                            "topology-preferred", "checkpoint-cost", "snooze"})) {
          intent_.obstacle = {
              reason::kInvalidSpec,
              fmt::format("{} means nothing to unidle; it reads unidle/queue, gang, gang-size, "
                          "preemptible, topology-required, topology-preferred, checkpoint-cost and snooze.",
                          Quoted(key))};
        }
      }
    }
  }

  void ReadGang() {
    const auto [name_key, name] = Find(
        {"unidle/gang", "pod-group-name", "scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name"});
    if (!name.empty()) {
      group_ = FindGroup(name_key == "pod-group-name" ? "PodGroup" : "Coscheduling", name);
      group_ = group_ ? group_ : FindGroup(name_key == "pod-group-name" ? "Coscheduling" : "PodGroup", name);
    }
    const Tag stated =
        Find({"unidle/gang-size", "kai.scheduler/batch-min-member", "pod-group.scheduling.sigs.k8s.io/min-available"});
    std::optional<std::int64_t> size = stated.second.empty() ? ImpliedSize() : ParseInteger(stated.second).value_or(-1);
    const bool by_group = group_ && (group_->size || !size);
    if (by_group) {
      size = group_->size == 0 ? 1 : group_->size.value_or(1);
    }
    if (name.empty() && !size) {
      return;
    }
    intent_.gang = pod_.name_space + "/" + (name.empty() ? pod_.owner.name : RepairUtf8(name));
    intent_.gang_key = name.empty() ? pod_.owner.uid : intent_.gang;
    intent_.done = owner_ ? owner_->done : 0;
    intent_.may_have_grown = by_group ? group_->was_edited : owner_ && owner_->was_edited;
    if (!size) {
      intent_.obstacle = {
          reason::kGangIncomplete,
          fmt::format("It waits for the PodGroup {}; create that, or give the gang's size in unidle/gang-size.",
                      Quoted(name))};
    } else if (*size < 1 || *size > kMostInGang) {
      const std::string number = std::to_string(*size);
      Refuse(by_group || stated.second.empty() ? Tag("gang's size", number) : stated,
             "write a whole number from 1 to 100000");
    } else if (*size > 1 && intent_.gang_key.empty()) {
      Refuse(stated, "a pod with no controller must also name its gang in unidle/gang");
    } else {
      intent_.size = static_cast<int>(*size);
    }
  }

  void ReadRank() {
    const auto [queue_key, queue] = Find({"unidle/queue", "kai.scheduler/queue"});
    intent_.queue = queue;
    if (const Tag named = Find({"priorityClassName"}); !named.second.empty()) {
      const auto found = lookup_.Find<kube::PriorityClass>(std::string(named.second));
      if (named.second.starts_with("system-")) {
        Refuse(named, "a system class can be given only in the pod's spec");
      } else if (!found) {
        Refuse(named, "there is no such PriorityClass");
      } else {
        intent_.priority = found->value;
      }
    }
    intent_.preemptible = queue_key != "kai.scheduler/queue" || intent_.priority < kKaiNeverPreempted;
    if (const Tag stated = Find({"unidle/preemptible", "kai.scheduler/preemptibility"}); !stated.second.empty()) {
      const std::string value = Lower(stated.second);
      intent_.preemptible = IsOneOf(value, {"true", "yes", "preemptible"});
      if (!intent_.preemptible && !IsOneOf(value, {"false", "no", "non-preemptible"})) {
        Refuse(stated,
               stated.first.starts_with("kai") ? "write preemptible or non-preemptible" : "write true or false");
      }
    }
    if (const Tag stated = Find({"unidle/checkpoint-cost"}); !stated.second.empty()) {
      const auto cost = ParseDuration(stated.second);
      if (!cost || *cost > std::chrono::days{1}) {
        Refuse(stated, "write a duration such as 90s or 5m, of at most a day");
      } else if (!pod_.owner.uid.empty() && pod_.device_claims.empty() &&
                 intent_.failures_left.value_or(INT32_MAX) >= intent_.size) {
        intent_.checkpoint_cost = *cost;
      }
    }
  }

  void ReadPlacement() {
    intent_.node_pool = Find({"kai.scheduler/node-pool"}).second;
    intent_.topology = Find({"unidle/topology-required", "kai.scheduler/topology-required-placement"}).second;
    intent_.confined = !intent_.topology.empty();
    if (!intent_.confined) {
      intent_.topology = Find({"unidle/topology-preferred", "kai.scheduler/topology-preferred-placement"}).second;
    }
    // The pods of one controller keep together even where they need not start together.
    if (intent_.confined && intent_.gang_key.empty() && !pod_.owner.uid.empty()) {
      intent_.gang = pod_.name_space + "/" + pod_.owner.name;
      intent_.gang_key = pod_.owner.uid;
    }
  }

  const Pod& pod_;
  Lookup& lookup_;
  std::shared_ptr<const kube::Group> owner_;
  std::shared_ptr<const kube::Group> group_;
  Intent intent_;
};

}  // namespace

kube::Notice Unsupported(const std::string& what) {
  return {reason::kUnsupported, "It has a constraint that unidle does not implement: " + what + "."};
}

Intent ReadIntent(const Pod& pod, Lookup& lookup) { return IntentReader(pod, lookup).Read(); }

}  // namespace unidle::live
