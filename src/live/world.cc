#include "live/world.h"

namespace unidle::live {

std::optional<placement::ReachId> World::ReachOf(TermsId terms) {
  const auto [entry, is_new] = reaches.try_emplace(terms);
  if (is_new) {
    const Catalog::Entry& prepared = catalog.Prepared(terms);
    std::vector<std::uint32_t> kinds;
    for (std::uint32_t kind = 0; kind < state.fleet().kinds().size(); ++kind) {
      if (std::ranges::any_of(state.fleet().kinds()[kind],
                              [&](NodeId node) { return !catalog.ObjectionWhenEmpty(prepared, node); })) {
        kinds.push_back(kind);
      }
    }
    if (!kinds.empty()) {
      entry->second = state.Reach(kinds);
    }
  }
  return entry->second;
}

std::int64_t World::GpuMilli() const {
  std::int64_t milli = 0;
  for (NodeId node = 0; node < site.size(); ++node) {
    milli += site[node].is_up() ? site.GpusOf(node).milli() : 0;
  }
  return milli;
}

}  // namespace unidle::live
