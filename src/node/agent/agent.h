#pragma once

#include <string>

#include "base/error.h"
#include "base/time.h"
#include "node/agent/archive.h"
#include "node/agent/cgroups.h"

namespace unidle::node::agent {

struct Options {
  Cgroups::Places places;
  std::string kubelet_folder = "/var/lib/kubelet";  // This and the next are below the root.
  std::string pause_file = "/run/unidle-agent.pause";
  std::string listen;      // Or empty.
  ArchiveOptions archive;  // Its folder may be empty.
  Duration interval = std::chrono::seconds{5};
  Duration window = std::chrono::seconds{60};
  Duration timeout = std::chrono::seconds{10};
};

// Until SIGINT or SIGTERM. Once it has started, no fault of the driver or the disk ends it.
Status Run(const Options& options);
// The page of metrics for one interval.
Result<std::string> SampleOnce(const Options& options);

}  // namespace unidle::node::agent
