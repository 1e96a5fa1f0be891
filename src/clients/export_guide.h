#pragma once

#include <string>

namespace unidle {

// A shell script that exports, on a machine without unidle, what the live sources would have collected.
std::string ExportGuide();

}  // namespace unidle
