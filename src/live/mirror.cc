#include "live/mirror.h"

namespace unidle::live {

Ref RefOf(const kube::Object& object) {
  return {object.index(), std::visit([](const auto& value) { return kube::KeyOf(value); }, object)};
}

template <typename Visit>
void Mirror::WithTable(std::size_t type, Visit visit) {
  std::size_t index = 0;
  std::apply([&](auto&... tables) { ((index++ == type ? visit(tables) : void()), ...); }, tables_);
}

void Mirror::Put(kube::Object object) {
  Ref ref = RefOf(object);
  const auto put = [&]<typename T>(T& value) {
    std::shared_ptr<const T>& entry = std::get<Table<T>>(tables_)[ref.key];
    if constexpr (std::is_same_v<T, Pod>) {
      if (entry && !value.version.empty() && entry->version == value.version) {
        return;
      }
    } else if (entry && *entry == value) {
      return;
    }
    entry = std::make_shared<const T>(std::move(value));
    changes_.refs.push_back(std::move(ref));
  };
  std::visit(put, object);
}

void Mirror::Remove(const Ref& ref) {
  WithTable(ref.type, [&](auto& table) {
    if (table.erase(ref.key) > 0) {
      changes_.refs.push_back(ref);
    }
  });
}

void Mirror::Bury(kube::Object object) {
  Remove(RefOf(object));
  if (auto* pod = std::get_if<Pod>(&object)) {
    changes_.buried.push_back(std::make_shared<const Pod>(std::move(*pod)));
  }
}

void Mirror::Copy(const Ref& ref, const Mirror& from) {
  WithTable(ref.type, [&]<typename T>(Table<T>& table) {
    if (auto object = from.Find<T>(ref.key)) {
      table[ref.key] = std::move(object);
    } else {
      table.erase(ref.key);
    }
  });
  changes_.refs.push_back(ref);
}

}  // namespace unidle::live
