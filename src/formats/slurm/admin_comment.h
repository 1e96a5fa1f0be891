#pragma once

#include <string_view>

#include "formats/records.h"

namespace unidle::slurm {

// Reads what sites keep in AdminComment: jobstats' "JS1:" summary, or the GPU indexes that a Prolog wrote
// ("gpu01:0,1 gpu02:3", or "gpu_idx=0-1" for a job on one node). Other text is ignored.
void ReadAdminComment(std::string_view comment, Run& run, Records& records);

}  // namespace unidle::slurm
