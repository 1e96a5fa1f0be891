#pragma once

#include <map>
#include <string>
#include <string_view>

#include "advice/audit.h"

namespace unidle::cli {

struct OutputFlags {
  bool json = false;
  bool csv = false;
  bool details = false;
  std::string by;
  std::string html;
};

// Call before the work, so that a slip in the flags does not cost a long read.
Status CheckOutputFlags(const OutputFlags& flags);
Status CheckPageTarget(const std::string& path);
// A file that is there may be replaced only if it begins with this header.
Status CheckTableTarget(std::string_view flag, const std::string& path, std::string_view header);

bool WantsColour(int descriptor = 1);
Status Print(std::string_view text);
Status Emit(const Audit& audit, const OutputFlags& flags,
            const std::map<std::string, double, std::less<>>& planted_gpu_hours = {});

}  // namespace unidle::cli
