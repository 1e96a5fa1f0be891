#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "model/diagnosis.h"
#include "model/torch_process.h"

namespace unidle {

// One record of the PyTorch hook. It passes between two parts of one build, and is never stored.
Result<TorchProcess> ParseHookRecord(std::string_view text);

// The JSON that `unidle run` saves or `unidle profile --json` prints. Nothing if the file is something else.
Result<std::optional<JobSummary>> ReadSavedReport(const std::string& path);

}  // namespace unidle
