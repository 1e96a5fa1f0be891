#pragma once

#include "clients/kube_api.h"
#include "live/actions.h"

// The request for each thing that the scheduler writes. Each names the uid or the version that it was decided for.
namespace unidle::controller {

KubeCall BindingCall(const live::Binding& binding);
KubeCall EvictionCall(const live::Pod& pod, bool dry_run);
KubeCall NoticeCall(const live::NoticeChange& change, Time now);
KubeCall ErrandCall(const live::Errand& errand);
KubeCall EventCall(const live::Warning& event, bool is_warning, const std::string& scheduler, Time now);
// With nothing, it opens the node again.
KubeCall ClosingCall(const std::string& node, Maybe<Time> until);

// The pod is not there, or another has its name.
inline bool IsGone(const KubeReply& reply) {
  return reply.status == 404 || (reply.status == 409 && reply.problem.contains("UID"));
}

}  // namespace unidle::controller
