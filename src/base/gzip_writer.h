#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "base/error.h"

namespace unidle {

// Writes a gzip file from the blocks that `next` gives, until it gives an empty one.
Status WriteGzipFile(const std::filesystem::path& path, const std::function<std::string()>& next);

}  // namespace unidle
