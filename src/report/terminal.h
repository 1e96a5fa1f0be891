#pragma once

#include <optional>
#include <string>

#include "advice/audit.h"

namespace unidle {

struct TerminalOptions {
  bool colour = false;
  bool details = false;         // Every finding in full, rather than one screen.
  std::optional<Dimension> by;  // A table of this dimension, in place of the findings.
};

// Without `details` or `by`, at most 24 lines of 80 characters.
std::string TerminalReport(const Audit& audit, const TerminalOptions& options);
// For standard error.
std::string TerminalWarnings(const Notes& notes);

}  // namespace unidle
