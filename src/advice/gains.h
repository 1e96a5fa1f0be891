#pragma once

#include "advice/audit.h"
#include "base/progress.h"

namespace unidle {

// Replays the audited period once as it was run, once under each finding's fix, and once under all of them. Gives each
// finding its gain or the reason why it has none.
void MeasureGains(Audit& audit, const AuditOptions& options, Progress& progress);

}  // namespace unidle
