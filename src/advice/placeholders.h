#pragma once

#include <string>

#include "advice/audit.h"

namespace unidle {

// How an audit's input was named, as shell words. Each is empty where it was not given, or cannot be given again.
struct NamedSources {
  std::string all;
  std::string prometheus;
  std::string kubernetes;  // What chose the cluster.
};

// Puts them in the fixes' lines of unidle, so that these can be pasted as they are.
void FillInSources(const NamedSources& sources, Audit& audit);

}  // namespace unidle
