#pragma once

#include <vector>

#include "cli/command.h"

namespace unidle::cli {

// Fills the settings that no flag gave, from UNIDLE_* variables and then from unidle.yaml in the current folder.
// Sources and credentials are not settings, so that a file in some folder cannot send a token anywhere.
Status ApplySettings(const std::vector<Option>& options);

}  // namespace unidle::cli
