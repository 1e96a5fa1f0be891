#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "profile/job_profile.h"

namespace unidle {

// Reads these files and folders as the ranks of one job, several at a time.
Result<profile::JobProfile> ProfileTraces(const std::vector<std::string>& paths, const profile::StatedWork& work,
                                          std::span<const TorchProcess> processes = {});

}  // namespace unidle
