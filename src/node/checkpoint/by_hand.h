#pragma once

#include <filesystem>

#include "node/checkpoint/snapshot.h"

// Saving and restoring a process that unidle did not start.
namespace unidle::checkpoint {

Result<Image> SaveProcess(pid_t pid, const std::filesystem::path& folder, Afterwards afterwards, int keep);
// From a folder's newest whole image, or from the image that is named. Waits for the job, and returns its wait status.
Result<int> ResumeAndWait(const std::filesystem::path& place);

}  // namespace unidle::checkpoint
