#pragma once

#include <deque>
#include <set>

#include "clients/kube_watch.h"
#include "formats/kubernetes/api/readers.h"
#include "live/mirror.h"

namespace unidle::controller {

// Where a scheduler keeps its Lease and its ConfigMap of queues.
struct Home {
  std::string name_space;
  std::string name;
};

// Keeps a mirror up to date with everything that a scheduler reads.
class Feed {
 public:
  // The ConfigMap is one that it can do without if `only_looks`.
  Feed(KubeApi& api, const Home& home, bool only_looks);

  live::Mirror& mirror() { return mirror_; }
  [[nodiscard]] bool is_current() const;
  // Why it is not, if a request has failed.
  [[nodiscard]] const KubeReply* failure() const;
  // The optional collections that it may not read.
  [[nodiscard]] std::set<std::string> Forbidden() const;
  [[nodiscard]] std::int64_t relists() const;

  void Relist();
  // Polls until it is current. Fails at once on a refusal, and on any other failure that lasts.
  Status Await();

 private:
  struct Source {
    std::set<live::Ref> known;
    std::set<live::Ref> unlisted;  // During a list: what it has not given yet.
    std::optional<KubeWatch> watch;
  };

  void Add(const std::string& path, bool optional, const std::function<kube::Object(Json)>& read);

  KubeApi& api_;
  live::Mirror mirror_;
  kube::PodReader pods_;
  std::deque<Source> sources_;
};

std::unexpected<Error> Unreachable(const KubeApi& api, const KubeReply& failure);
std::string Describe(const KubeApi& api, const KubeReply& failure);

}  // namespace unidle::controller
