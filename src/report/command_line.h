#pragma once

#include <string>
#include <vector>

namespace unidle {

// Our own arguments for a shell, with "--flag=value" written as "--flag value" where that means the same.
std::string FlagsForShell(const std::vector<std::string>& words);

}  // namespace unidle
