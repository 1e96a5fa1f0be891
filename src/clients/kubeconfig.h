#pragma once

#include <string>

#include "base/error.h"
#include "base/http.h"

namespace unidle {

struct KubeConnection {
  std::string server;
  HttpOptions http;
  std::string name_space;  // The context's; may be empty.
  std::string context;     // The one that was used; empty for a pod's service account.
  bool from_exec_plugin = false;
};

// Finds the server and credentials as kubectl does: `path`, else $KUBECONFIG, else ~/.kube/config, else the pod's
// service account. Runs the user's exec plugin, if the configuration names one. An empty `context` is the current one.
Result<KubeConnection> LoadKubeConnection(const std::string& path, const std::string& context);
// The same without the user's credentials, so that it runs nothing.
Result<KubeConnection> FindKubeCluster(const std::string& path, const std::string& context);

}  // namespace unidle
