#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "node/stage/entry.h"

namespace unidle::node::stage {

// Reads what `rclone lsjson --recursive` prints, and adds the folders that an object store only implies.
Result<Listing> ParseRcloneListing(std::string_view text, const std::vector<std::string>& excluded);

}  // namespace unidle::node::stage
