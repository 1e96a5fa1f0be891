#include "live/verdicts.h"

namespace unidle::live {
namespace {

std::string ResourceWords(Cause cause, const std::string& name) {
  if (cause == Cause::kReserve) {
    return "the " + name + " that is left is kept for free GPUs, as --reserve-" + (name == "cpu" ? "cpus" : name) +
           " sets";
  }
  if (name == "pods" || name.starts_with(Site::kAttachments)) {
    return "no room for more " + name;
  }
  return "too little " + name + (cause == Cause::kTooSmall ? " even when empty" : " free");
}

std::string Words(const World& world, const Terms& terms, NodeId node, Objection objection) {
  const kube::Demands& demands = *terms.demands;
  const std::size_t subject = objection.subject;
  switch (objection.cause) {
    case Cause::kNone:
    case Cause::kClosed:
      break;
    case Cause::kCordoned:
      return "cordoned";
    case Cause::kNotReady:
      return "not ready";
    case Cause::kTaint:
      return "the taint " + world.site[node].taints[subject].key + " is not tolerated";
    case Cause::kSelector:
      return "its node selector or affinity does not match";
    case Cause::kTie:
      return "out of reach of " + terms.ties[subject].what;
    case Cause::kWant: {
      const Stock::Menu& menu = world.stock.menu(terms.wants[subject].menu);
      const bool is_volume = !menu.portions.empty() && world.stock.item(menu.portions[0].item).device == nullptr;
      if (menu.portions.empty()) {
        return "no device in the cluster matches its resource claim";
      }
      return is_volume ? "no free volume suits its claim" : "too few free devices match its resource claim";
    }
    case Cause::kPort:
      return "host port " + std::to_string(demands.ports[subject].port) + " is in use";
    case Cause::kSpread:
      return "its topology spread over " + demands.spread[subject].term.topology_key + " is not met";
    case Cause::kTooSmall:
    case Cause::kResource:
    case Cause::kReserve:
      return ResourceWords(objection.cause, world.site.NameOf(objection.subject));
    case Cause::kSoleClaim:
      return "another pod uses its ReadWriteOncePod volume";
    case Cause::kUnlabelled:
      return "no label " +
             (subject < demands.affinity.size() ? demands.affinity[subject] : terms.affinity[0]).topology_key +
             ", which its affinity or topology names";
    case Cause::kAffinity:
      return subject < demands.affinity.size() ? "its pod affinity is not met"
                                               : "not in one " + terms.affinity[0].topology_key + " with its gang";
    case Cause::kAntiAffinity:
      return "its pod anti-affinity is not met";
    case Cause::kRepelled:
      return "another pod's anti-affinity keeps it away";
  }
  return "closed for a moment, after a kubelet's rejection or to be emptied";
}

}  // namespace

Verdicts JudgeEveryNode(const World& world, Occupancy& view, TermsId terms) {
  Verdicts verdicts;
  std::map<std::tuple<Cause, std::uint16_t, std::string_view>, std::size_t> places;
  for (NodeId node = 0; node < world.site.size(); ++node) {
    Objection objection = view.Judge(node, terms);
    if (!objection && world.state.fleet().is_open(node)) {
      verdicts.feasible.push_back(node);
      continue;
    }
    objection.cause = objection ? objection.cause : Cause::kClosed;
    const bool by_taint = objection.cause == Cause::kTaint || objection.cause == Cause::kNotReady;
    const std::string_view taint =
        objection.cause == Cause::kTaint ? world.site[node].taints[objection.subject].key : std::string_view();
    const auto [place, is_new] =
        places.try_emplace({objection.cause, by_taint ? 0 : objection.subject, taint}, places.size());
    if (is_new) {
      verdicts.refused.push_back({objection.cause, Words(world, world.catalog.terms(terms), node, objection)});
    }
    verdicts.refused[place->second].nodes.push_back(node);
  }
  std::ranges::stable_sort(verdicts.refused, std::greater(),
                           [](const Verdicts::Refused& refused) { return refused.nodes.size(); });
  return verdicts;
}

}  // namespace unidle::live
