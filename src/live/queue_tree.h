#pragma once

#include <expected>
#include <set>

#include "live/intent.h"
#include "live/settings.h"

namespace unidle::live {

// The queues of the flags, the ConfigMap and KAI, as the core's configuration. A queue with a fault is left out, with
// those below it.
class QueueTree {
 public:
  QueueTree(const Mirror& mirror, const Settings& settings);

  [[nodiscard]] const scheduling::Config& config() const { return config_; }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }  // By id; the root's is empty.
  [[nodiscard]] std::vector<std::string> Faults() const;

  [[nodiscard]] std::expected<scheduling::QueueId, kube::Notice> QueueOf(const Pod& pod, const Intent& intent) const;
  // Against the limits of CPUs and memory, from the queue up.
  [[nodiscard]] std::vector<scheduling::Charge> Charges(scheduling::QueueId queue, std::int64_t millicpus,
                                                        std::int64_t bytes) const;
  [[nodiscard]] const std::string& NameOfCap(std::uint32_t cap) const { return cap_names_[cap]; }

 private:
  struct Queue {
    scheduling::QueueRule rule;
    double millicpus = -1;
    double megabytes = -1;
    std::string fault;
    std::optional<scheduling::QueueId> id;
    bool has_children = false;
  };
  struct Caps {
    std::optional<std::uint32_t> cpus;
    std::optional<std::uint32_t> memory;
  };

  void Gather(const Mirror& mirror, const Settings& settings);
  void Add(Queue& queue, int depth);

  std::map<std::string, Queue, std::less<>> queues_;
  std::map<std::string, std::set<std::string>> by_member_;
  scheduling::Config config_;
  std::vector<std::string> names_{""};
  std::vector<Caps> caps_{Caps{}};
  std::vector<std::string> cap_names_;
};

}  // namespace unidle::live
