#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "formats/records.h"

namespace unidle {

// Recognises one input by its content and adds what it holds.
Status ReadInput(Input& input, Records& records);
// Reads files, folders and "-". A file in a folder that holds nothing we read is passed over, with a warning.
Status ReadPaths(const std::vector<std::string>& paths, Records& records, Progress& progress);

}  // namespace unidle
