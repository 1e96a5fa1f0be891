#pragma once

#include "live/occupancy.h"
#include "live/queue_tree.h"
#include "scheduling/state.h"

namespace unidle::live {

// All that is made anew when the nodes, the devices or the queues change.
struct World {
  World(const Mirror& mirror, const Settings& settings, scheduling::Lessons lessons)
      : site(mirror),
        stock(mirror, site),
        catalog(mirror, site),
        actual(site, stock, catalog),
        planned(site, stock, catalog),
        queues(mirror, settings),
        state(placement::Fleet(site.Specs(settings.topology_key), &planned), queues.config(), std::move(lessons)) {}

  // The kinds of node that could take the pod if they were empty; nothing if none could.
  std::optional<placement::ReachId> ReachOf(TermsId terms);
  // On nodes that are up.
  [[nodiscard]] std::int64_t GpuMilli() const;

  Site site;
  Stock stock;
  Catalog catalog;
  Occupancy actual;   // The pods that are bound or being bound. No binding is sent against its verdict.
  Occupancy planned;  // The core's view: with the pods that room is held for, and without those that are leaving it.
  QueueTree queues;
  scheduling::State state;
  std::unordered_map<TermsId, std::optional<placement::ReachId>> reaches;
};

}  // namespace unidle::live
