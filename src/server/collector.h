#pragma once

#include <memory>
#include <string>

#include "clients/kube_api.h"
#include "clients/prometheus.h"
#include "store/store.h"

namespace unidle::server {

// Reads one live source, a little at a time. It is used by one thread.
class Collector {
 public:
  Collector() = default;
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  virtual ~Collector() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  // Stores what is new. After a failure, the next call makes up for it.
  virtual Status Collect(store::Store& store) = 0;
  // Returns sooner when the process is stopping, or when something should not wait to be stored.
  virtual void Wait(Time until);
  // Stores what has been seen and could not be asked for again.
  virtual Status Finish(store::Store& /*store*/) { return {}; }
};

// Where the first reading begins.
struct Outset {
  Maybe<Time> asked;  // Whatever the store has.
  Time otherwise;     // If the store has not read this source before.
  Time earliest = kDistantPast;

  [[nodiscard]] Time Given(Maybe<Time> cursor) const {
    return std::max(asked.value_or(cursor.value_or(otherwise)), earliest);
  }
};

std::unique_ptr<Collector> SlurmCollector(Outset outset, bool is_partial);
// `beside_slurm` leaves kube-state-metrics alone.
std::unique_ptr<Collector> PrometheusCollector(PrometheusOptions options, Outset outset, bool beside_slurm);
std::unique_ptr<Collector> KubernetesCollector(std::unique_ptr<KubeApi> api);

}  // namespace unidle::server
