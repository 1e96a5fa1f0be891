#include "controller/schedule/feed.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "base/service.h"

namespace unidle::controller {

using namespace std::chrono_literals;

std::string Describe(const KubeApi& api, const KubeReply& failure) {
  if (failure.status == 0) {
    return failure.problem.contains(api.server()) ? failure.problem
                                                  : fmt::format("{}: {}", api.server(), failure.problem);
  }
  return fmt::format("{} answered {}: {}", api.server(), failure.status, failure.problem);
}

std::unexpected<Error> Unreachable(const KubeApi& api, const KubeReply& failure) {
  return ExternalError(Describe(api, failure) +
                       (failure.status == 403 ? "; the Helm chart's roles list the rights that are needed" : ""));
}

Feed::Feed(KubeApi& api, const Home& home, bool only_looks) : api_(api) {
  Add("/api/v1/pods", false, [this](Json object) { return pods_.Read(object); });
  for (const kube::Collection& collection : kube::Collections()) {
    Add(collection.path, collection.optional, collection.read);
  }
  Add(fmt::format("/api/v1/namespaces/{}/configmaps?fieldSelector={}", ForUrl(home.name_space),
                  ForUrl("metadata.name=" + home.name + "-queues")),
      only_looks, kube::ReadQueueMap);
}

void Feed::Add(const std::string& path, bool optional, const std::function<kube::Object(Json)>& read) {
  Source& source = sources_.emplace_back();
  const auto sweep = [this, &source] {
    for (const live::Ref& ref : std::exchange(source.unlisted, {})) {
      mirror_.Remove(ref);
      source.known.erase(ref);
    }
  };
  const auto put = [this, &source, read](Json json) {
    kube::Object object = read(json);
    source.unlisted.erase(*source.known.insert(live::RefOf(object)).first);
    mirror_.Put(std::move(object));
  };
  const auto remove = [this, &source, read](Json json) {
    kube::Object object = read(json);
    source.known.erase(live::RefOf(object));
    mirror_.Bury(std::move(object));
  };
  source.watch.emplace(api_, path, optional,
                       KubeWatch::Handler{[&source] { source.unlisted = source.known; }, sweep, put, remove});
}

bool Feed::is_current() const {
  return std::ranges::all_of(sources_, [](const Source& source) { return source.watch->is_current(); });
}

const KubeReply* Feed::failure() const {
  for (const Source& source : sources_) {
    if (!source.watch->is_current() && !source.watch->failure().problem.empty()) {
      return &source.watch->failure();
    }
  }
  return nullptr;
}

std::set<std::string> Feed::Forbidden() const {
  std::set<std::string> problems;
  for (const Source& source : sources_) {
    if (source.watch->is_absent() && source.watch->failure().status == 403) {
      problems.insert(source.watch->failure().problem);
    }
  }
  return problems;
}

std::int64_t Feed::relists() const {
  std::int64_t sum = 0;
  for (const Source& source : sources_) {
    sum += source.watch->relists();
  }
  return sum;
}

void Feed::Relist() {
  for (Source& source : sources_) {
    source.watch->Relist();
  }
}

Status Feed::Await() {
  constexpr Duration kPatience = 3s;
  Time well = Now();
  while (!is_current()) {
    if (IsStopping()) {
      return ExternalError("interrupted");
    }
    api_.Poll(100ms);
    const KubeReply* failed = failure();
    if (failed == nullptr || failed->status == 429 || failed->status == 410) {
      well = Now();
    } else if (failed->status == 403 || Now() - well > kPatience) {
      return Unreachable(api_, *failed);
    }
  }
  return {};
}

}  // namespace unidle::controller
