#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/escape.h"
#include "base/service.h"
#include "base/text.h"
#include "clients/kube_api.h"
#include "controller/reclaim/cluster.h"
#include "controller/reclaim/kube_owners.h"
#include "controller/reclaim/kube_pods.h"
#include "controller/schedule/calls.h"
#include "formats/kubernetes/api/fields.h"

namespace unidle::reclaim {
namespace {

KubeCall Eviction(const Part& part, bool dry_run) {
  kube::Pod pod;
  pod.name_space = part.name_space;
  pod.name = part.name;
  pod.uid = part.instance;
  return controller::EvictionCall(pod, dry_run);
}

// Its name follows from the case, so that the server refuses a second copy.
KubeCall Event(const Part& part, const Notice& notice) {
  const std::string reason = notice.step == Step::kWarning     ? "IdleGpus"
                             : notice.step == Step::kReclaimed ? "IdleGpusReclaimed"
                                                               : "IdleGpusWithdrawn";
  return {
      "POST", "/api/v1/namespaces/" + ForUrl(part.name_space) + "/events",
      fmt::format(R"({{"metadata":{{"name":{0}}},"involvedObject":{{"apiVersion":"v1","kind":"Pod","namespace":{1},)"
                  R"("name":{2},"uid":{3}}},"type":"{4}","reason":"{5}","message":{6},"count":1,)"
                  R"("source":{{"component":"unidle-reclaim"}},"firstTimestamp":"{7}","lastTimestamp":"{7}"}})",
                  ForJson(part.instance + "." + Digest(notice.case_id + reason)), ForJson(part.name_space),
                  ForJson(part.name), ForJson(part.instance), notice.step == Step::kWithdrawn ? "Normal" : "Warning",
                  reason, ForJson(Shorten(notice.message, 1000)), FormatIso(Now()))};
}

// It fails if the owner has changed at all since it was looked at.
KubeCall ScaleDown(const Scalable& owner) {
  const std::string same = fmt::format(R"("uid":{},"resourceVersion":{})", ForJson(owner.uid), ForJson(owner.version));
  if (owner.kind == "Notebook") {
    return {
        "PATCH", owner.path,
        fmt::format(R"({{"metadata":{{{},"annotations":{{"{}":"{}"}}}}}})", same, kStopAnnotation, FormatIso(Now())),
        kMergePatch};
  }
  return {"PATCH", owner.path + "/scale", fmt::format(R"({{"metadata":{{{}}},"spec":{{"replicas":0}}}})", same),
          kMergePatch};
}

Effect EffectOf(const KubeReply& reply) {
  if (reply.ok()) {
    return {Effect::State::kDone};
  }
  return {reply.status / 100 == 4 ? Effect::State::kRefused : Effect::State::kUnknown, reply.problem};
}

class Kubernetes final : public Cluster {
 public:
  explicit Kubernetes(std::unique_ptr<KubeApi> api) : api_(std::move(api)) {}

  Result<Listing> List() override {
    nodes_ = UNIDLE_TRY(ListKubeNodes(*api_));
    return ListKubeJobs(*api_, nodes_, nullptr);
  }

  Result<Listing> ListAround(const Job& job) override { return ListKubeJobs(*api_, nodes_, &job); }

  // A pod saves its work on SIGTERM, within its own termination grace.
  Result<std::optional<Signal>> SignalOf(const Job& /*job*/) override { return std::nullopt; }

  // Scaling down would pass a disruption budget by, so a dry run is asked for either way.
  Result<std::string> Objection(const Job& job) override {
    for (const Part& part : job.parts) {
      const KubeReply reply = api_->Await(Eviction(part, true));
      if (reply.names_budget() && !reply.ok()) {
        return "a disruption budget protects " + part.name;
      }
      if (!reply.ok() && !controller::IsGone(reply)) {
        return ExternalError(reply.problem);
      }
    }
    return BudgetShortOf(job);
  }

  Status Post(const Job& job, const Notice& notice) override {
    for (const Part& part : job.parts) {
      if (const KubeReply reply = api_->Await(Event(part, notice)); !reply.ok() && reply.status != 409) {
        return ExternalError(reply.problem);
      }
    }
    return {};
  }

  Status Send(const Job& /*job*/, const Signal& /*signal*/) override {
    return ExternalError("pods are signalled only by their eviction");
  }

  Effect Stop(const Job& job, Action /*action*/) override {
    if (job.owner) {
      return EffectOf(api_->Await(ScaleDown(*job.owner)));
    }
    for (const Part& part : job.parts) {
      const KubeReply reply = api_->Await(Eviction(part, false));
      // Its controller may take the rest of a gang away once the first has gone.
      if (const bool is_first = &part == job.parts.data(); !reply.ok() && (is_first || !controller::IsGone(reply))) {
        return is_first ? EffectOf(reply) : Effect{Effect::State::kUnknown, reply.problem};
      }
    }
    return {Effect::State::kDone};
  }

 private:
  // A dry run uses nothing up, so each pod of a gang can pass it under a budget that would not let them all go.
  Result<std::string> BudgetShortOf(const Job& job) {
    std::string objection;
    const auto check = [&](Json budget) {
      const kube::Selector selector = kube::ReadSelector(budget["spec"]["selector"]);
      const auto covered = std::ranges::count_if(job.parts, [&](const Part& part) {
        return selector.Matches(kube::Labels(part.labels.begin(), part.labels.end()));
      });
      if (covered > kube::IntegerOf(budget["status"]["disruptionsAllowed"])) {
        objection = fmt::format("the disruption budget {} would not let all of its pods go",
                                budget["metadata"]["name"].String());
      }
    };
    if (job.parts.size() > 1) {
      UNIDLE_TRY(ListEach(*api_, "/apis/policy/v1/namespaces/" + ForUrl(job.account) + "/poddisruptionbudgets", check));
    }
    return objection;
  }

  std::unique_ptr<KubeApi> api_;
  KubeNodes nodes_;
};

}  // namespace

Result<std::unique_ptr<Cluster>> KubernetesCluster(const std::string& kubeconfig, const std::string& context) {
  std::unique_ptr<KubeApi> api = UNIDLE_TRY(KubeApi::Connect(kubeconfig, context));
  return std::make_unique<Kubernetes>(std::move(api));
}

}  // namespace unidle::reclaim
