#pragma once

#include <map>
#include <tuple>
#include <utility>

#include "model/kube/objects.h"

// Runs the scheduling core on a Kubernetes cluster: objects in, actions out. Nothing here has a clock or does I/O.
namespace unidle::live {

using kube::Pod;
using PodPtr = std::shared_ptr<const Pod>;

template <typename T>
constexpr std::size_t kTypeOf = []<typename... All>(const std::variant<All...>*) {
  std::size_t index = 0;
  static_cast<void>(((++index, std::is_same_v<T, All>) || ...));
  return index - 1;
}(static_cast<const kube::Object*>(nullptr));

// Names an object, whether or not it exists. An empty key stands for all of the type.
struct Ref {
  std::size_t type = 0;
  std::string key;

  auto operator<=>(const Ref&) const = default;
};

Ref RefOf(const kube::Object& object);

struct Changes {
  std::vector<Ref> refs;       // In order, perhaps with repeats. An update that changes nothing that we read is none.
  std::vector<PodPtr> buried;  // Pods that were deleted, as they were at the end.
};

// The cluster's objects as last seen.
class Mirror {
 public:
  template <typename T>
  using Table = std::map<std::string, std::shared_ptr<const T>, std::less<>>;

  void Put(kube::Object object);
  // For an object that is just not there any more, and for one whose deletion was seen.
  void Remove(const Ref& ref);
  void Bury(kube::Object object);
  // Makes one object what it is in another mirror.
  void Copy(const Ref& ref, const Mirror& from);

  template <typename T>
  [[nodiscard]] const Table<T>& All() const {
    return std::get<Table<T>>(tables_);
  }
  template <typename T>
  [[nodiscard]] std::shared_ptr<const T> Find(std::string_view key) const {
    const auto found = All<T>().find(key);
    return found == All<T>().end() ? nullptr : found->second;
  }

  [[nodiscard]] const Changes& changes() const { return changes_; }
  Changes TakeChanges() { return std::exchange(changes_, {}); }

 private:
  template <typename... All>
  static std::tuple<Table<All>...> TablesFor(std::variant<All...>);
  template <typename Visit>
  void WithTable(std::size_t type, Visit visit);

  decltype(TablesFor(std::declval<kube::Object>())) tables_;
  Changes changes_;
};

// Reads a mirror, and notes what the answers rest on.
struct Lookup {
  const Mirror& mirror;
  std::vector<Ref> used;

  template <typename T>
  std::shared_ptr<const T> Find(const std::string& key) {
    used.push_back({kTypeOf<T>, key});
    return mirror.Find<T>(key);
  }
};

}  // namespace unidle::live
