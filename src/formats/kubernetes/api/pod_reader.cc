#include <map>

#include "base/escape.h"
#include "base/text.h"
#include "formats/kubernetes/api/fields.h"
#include "formats/kubernetes/api/readers.h"

namespace unidle::kube {
namespace {

using Sums = std::map<std::string, std::int64_t>;

constexpr std::size_t kMostTerms = 64;
constexpr const char* kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr const char* kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";

void RaiseTo(Sums& peak, const auto& amounts) {
  for (const auto& [name, amount] : amounts) {
    peak[name] = std::max(peak[name], amount);
  }
}

void AddTo(Sums& total, const auto& amounts) {
  for (const auto& [name, amount] : amounts) {
    total[name] = std::min(total[name] + amount, 2 * kMostAmount);
  }
}

// While a container is being resized, it may hold the old amount or the new.
Sums RequestsOf(Json container, Json statuses, bool resize_refused) {
  Sums sums;
  for (const Json status : statuses.Items()) {
    if (status["name"].String() == container["name"].String() && status["resources"].present()) {
      RaiseTo(sums, ReadAmounts(status["resources"]["requests"]));
      RaiseTo(sums, ReadAmounts(status["allocatedResources"]));
    }
  }
  for (const auto& [name, amount] : ReadAmounts(container["resources"]["requests"])) {
    std::int64_t& held = sums.try_emplace(name, amount).first->second;
    held = resize_refused ? held : std::max(held, amount);
  }
  return sums;
}

bool IsSidecar(Json container) { return container["restartPolicy"].String() == "Always"; }

void AddPorts(Json container, std::vector<HostPort>& ports) {
  for (const Json port : container["ports"].Items()) {
    if (const int number = IntegerOf(port["hostPort"]); number > 0) {
      const std::string address = port["hostIP"].Text();
      ports.push_back({number, port["protocol"].Text(), address == "0.0.0.0" ? "" : address});
    }
  }
}

// Newer servers have already added the pod's own labels to the selector; doing so again changes nothing.
PodTerm ReadTerm(Json term, const Meta& pod) {
  PodTerm read{ReadSelector(term["labelSelector"]), term["namespaces"].Texts(), ReadSelector(term["namespaceSelector"]),
               term["topologyKey"].Text()};
  if (read.namespaces.empty() && read.namespace_labels.nothing) {
    read.namespaces = {pod.name_space};
  }
  for (const auto& [field, op] :
       {std::pair("matchLabelKeys", Operator::kIn), {"mismatchLabelKeys", Operator::kNotIn}}) {
    for (const std::string& key : term[field].Texts()) {
      if (const std::string* value = Find(pod.labels, key)) {
        read.pods.all.push_back({key, op, {*value}});
      }
    }
  }
  return read;
}

NodeWishes ReadNodeWishes(Json spec) {
  NodeWishes wishes{.tolerations = ReadTolerations(spec["tolerations"])};
  for (auto& [key, value] : ReadLabels(spec["nodeSelector"])) {
    wishes.required.push_back({{Selector{{Requirement{std::move(key), Operator::kIn, {std::move(value)}}}}}});
  }
  const Json affinity = spec["affinity"]["nodeAffinity"];
  if (auto required = ReadNodeSelector(affinity[kRequired])) {
    wishes.required.push_back(std::move(*required));
  }
  for (const Json term : affinity[kPreferred].Items()) {
    wishes.preferred.emplace_back(IntegerOf(term["weight"]), ReadNodeTerm(term["preference"]));
  }
  return wishes;
}

bool UnderstandsOperators(const Demands& demands) {
  const auto term = [](const PodTerm& t) { return t.pods.is_understood() && t.namespace_labels.is_understood(); };
  const auto nodes = [](const NodeSelector& s) { return std::ranges::all_of(s.any, &Selector::is_understood); };
  return std::ranges::all_of(demands.affinity, term) && std::ranges::all_of(demands.anti_affinity, term) &&
         std::ranges::all_of(demands.spread, term, &Spread::term) && std::ranges::all_of(demands.nodes.required, nodes);
}

std::string Unsupported(Json spec, const Demands& demands) {
  for (const char* field : {"workloadRef", "schedulingGroup"}) {
    if (spec[field].present()) {
      return std::string("spec.") + field;
    }
  }
  for (const Json volume : spec["volumes"].Items()) {
    for (const auto& [type, source] : volume.Members()) {
      if (IsOneOf(type, {"gcePersistentDisk", "awsElasticBlockStore", "azureDisk", "cinder", "iscsi", "rbd"})) {
        return "an inline " + std::string(type) + " volume";
      }
    }
  }
  for (const Json toleration : spec["tolerations"].Items()) {
    if (const std::string_view op = toleration["operator"].String(); !IsOneOf(op, {"", "Equal", "Exists"})) {
      return "the toleration operator " + Quoted(op);
    }
  }
  if (demands.affinity.size() + demands.anti_affinity.size() + demands.preferred.size() + demands.spread.size() >
      kMostTerms) {
    return "more than 64 terms of pod affinity and topology spread";
  }
  return UnderstandsOperators(demands) ? "" : "an operator in its affinity or topology spread";
}

Demands ReadDemands(Json object, const Meta& pod) {
  const Json spec = object["spec"];
  Demands demands{PodRequests(object), ReadNodeWishes(spec)};
  for (const char* list : {"containers", "initContainers"}) {
    for (const Json container : spec[list].Items()) {
      if (list[0] == 'c' || IsSidecar(container)) {
        AddPorts(container, demands.ports);
      }
    }
  }
  for (const bool near : {true, false}) {
    const Json rules = spec["affinity"][near ? "podAffinity" : "podAntiAffinity"];
    for (const Json term : rules[kRequired].Items()) {
      (near ? demands.affinity : demands.anti_affinity).push_back(ReadTerm(term, pod));
    }
    for (const Json term : rules[kPreferred].Items()) {
      demands.preferred.emplace_back((near ? 1 : -1) * IntegerOf(term["weight"]),
                                     ReadTerm(term["podAffinityTerm"], pod));
    }
  }
  for (const Json rule : spec["topologySpreadConstraints"].Items()) {
    demands.spread.push_back({.term = ReadTerm(rule, pod),
                              .max_skew = IntegerOf(rule["maxSkew"], 1),
                              .min_domains = IntegerOf(rule["minDomains"], 1),
                              .hard = rule["whenUnsatisfiable"].String() != "ScheduleAnyway",
                              .honours_affinity = rule["nodeAffinityPolicy"].String() != "Ignore",
                              .honours_taints = rule["nodeTaintsPolicy"].String() == "Honor"});
  }
  demands.unsupported = Unsupported(spec, demands);
  // Only its anti-affinity matters to other pods.
  if (!demands.unsupported.empty()) {
    demands.affinity.clear();
    demands.preferred.clear();
    demands.spread.clear();
  }
  return demands;
}

void ReadClaims(Json object, Pod& pod) {
  const auto add = [](std::vector<ClaimRef>& claims, ClaimRef claim) {
    if (std::ranges::count(claims, claim) == 0) {
      claims.push_back(std::move(claim));
    }
  };
  for (const Json volume : object["spec"]["volumes"].Items()) {
    if (volume["persistentVolumeClaim"].present()) {
      add(pod.volume_claims, {volume["persistentVolumeClaim"]["claimName"].Text()});
    } else if (volume["ephemeral"].present()) {
      add(pod.volume_claims, {pod.name + "-" + volume["name"].Text(), true});
    }
  }
  for (const Json claim : object["spec"]["resourceClaims"].Items()) {
    const std::vector<Json> made = object["status"]["resourceClaimStatuses"].Items();
    const auto status =
        std::ranges::find(made, claim["name"].String(), [](Json item) { return item["name"].String(); });
    if (claim["resourceClaimName"].present()) {
      add(pod.device_claims, {claim["resourceClaimName"].Text()});
    } else if (status == made.end()) {
      add(pod.device_claims, {"", true});
    } else if ((*status)["resourceClaimName"].present()) {
      add(pod.device_claims, {(*status)["resourceClaimName"].Text(), true});
    }
  }
}

void ReadStatus(Json object, Pod& pod) {
  const Json status = object["status"];
  const std::string_view phase = status["phase"].String();
  if (IsOneOf(phase, {"Succeeded", "Failed"})) {
    pod.phase = phase == "Failed" ? PodPhase::kFailed : PodPhase::kSucceeded;
    for (const Json container : status["containerStatuses"].Items()) {
      pod.finished = std::max(pod.finished, ReadTime(container["state"]["terminated"]["finishedAt"]));
    }
  } else if (!IsOneOf(phase, {"", "Pending"})) {
    pod.phase = PodPhase::kRunning;
  }
  const Json scheduled = ConditionOf(object, "PodScheduled");
  if (pod.node.empty()) {
    pod.notice = {scheduled["reason"].Text(), scheduled["message"].Text(), status["nominatedNodeName"].Text()};
  } else if (scheduled["status"].IsTrue()) {
    pod.scheduled = ReadTime(scheduled["lastTransitionTime"]);
  }
  const std::string_view reason = status["reason"].String();
  if (pod.phase == PodPhase::kFailed &&
      (reason.starts_with("OutOf") || status["message"].String().starts_with("Pod was rejected") ||
       IsOneOf(reason, {"UnexpectedAdmissionError", "TopologyAffinityError", "NodeAffinity", "NodePorts"}))) {
    pod.rejection = reason.empty() ? "rejected" : reason;
  }
}

}  // namespace

Amounts PodRequests(Json pod) {
  const Json spec = pod["spec"];
  const bool resize_refused = ConditionOf(pod, "PodResizePending")["reason"].String() == "Infeasible";
  Sums running;
  Sums peak;
  for (const Json container : spec["initContainers"].Items()) {
    Sums during =
        RequestsOf(container, IsSidecar(container) ? pod["status"]["initContainerStatuses"] : Json(), resize_refused);
    AddTo(during, running);
    RaiseTo(peak, during);
    if (IsSidecar(container)) {
      running = std::move(during);
    }
  }
  for (const Json container : spec["containers"].Items()) {
    AddTo(running, RequestsOf(container, pod["status"]["containerStatuses"], resize_refused));
  }
  RaiseTo(peak, running);
  for (const auto& [name, amount] : ReadAmounts(spec["resources"]["requests"])) {
    peak[name] = amount;
  }
  AddTo(peak, ReadAmounts(spec["overhead"]));
  std::erase_if(peak, [](const auto& entry) { return entry.second == 0; });
  return {peak.begin(), peak.end()};
}

Pod PodReader::Read(Json object) {
  const Json spec = object["spec"];
  Pod pod{ReadMeta(object), object["metadata"]["resourceVersion"].Text(), spec["schedulerName"].Text(),
          spec["nodeName"].Text()};
  pod.priority = IntegerOf(spec["priority"]);
  pod.preempts = spec["preemptionPolicy"].String() != "Never";
  pod.gated = spec["schedulingGates"].At(0).present();
  pod.has_subdomain = spec["subdomain"].present();
  pod.deadline = DurationOf(spec["activeDeadlineSeconds"].Number().value_or(-1));
  ReadClaims(object, pod);
  ReadStatus(object, pod);

  Demands demands = ReadDemands(object, pod);
  if (const auto found = known_.find(&demands); found != known_.end()) {
    pod.demands = *found;
    return pod;
  }
  if (known_.size() >= next_purge_) {
    std::erase_if(known_, [](const auto& entry) { return entry.use_count() == 1; });
    next_purge_ = 2 * known_.size() + 64;
  }
  pod.demands = *known_.insert(std::make_shared<const Demands>(std::move(demands))).first;
  return pod;
}

}  // namespace unidle::kube
