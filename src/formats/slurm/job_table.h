#pragma once

#include "formats/slurm/table.h"

namespace unidle::slurm {

bool IsSacct(const Header& header);
bool IsSqueue(const Header& header);
Status ReadJobTable(Input& input, const Header& header, Records& records);

}  // namespace unidle::slurm
