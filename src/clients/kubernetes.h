#pragma once

#include "base/progress.h"
#include "clients/kubeconfig.h"
#include "formats/records.h"

namespace unidle {

// Lists every node and pod, a page at a time.
Status CollectKubernetes(const KubeConnection& connection, Records& records, Progress& progress);

}  // namespace unidle
