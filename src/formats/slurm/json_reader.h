#pragma once

#include <optional>
#include <string_view>

#include "base/json.h"
#include "formats/records.h"

// The JSON of sacct, squeue, sinfo, scontrol and slurmrestd, from Slurm 21.08 on.
namespace unidle::slurm {

// Reads one item of the array under the key `list`; nothing if the item is not Slurm's.
std::optional<Parsed<void>> TryJsonItem(std::string_view list, Json item, Records& records);
// Reads the object around the items; nothing if it is not Slurm's.
std::optional<Status> TryJsonEnvelope(Json root, const Input& input, Records& records);

}  // namespace unidle::slurm
