#pragma once

#include <string>

namespace unidle {

// This machine's own; empty if the system does not say.
std::string HostName();

}  // namespace unidle
