#pragma once

#include <cstdint>
#include <string>

#include "model/notes.h"

namespace unidle {

struct StageSummary {
  std::string path;
  std::int64_t files = 0;
  std::int64_t bytes = 0;
  std::int64_t copied_files = 0;
  std::int64_t copied_bytes = 0;
  std::int64_t evicted_sets = 0;
  std::int64_t evicted_bytes = 0;
  double elapsed_s = 0;
  Notes notes;
};

std::string StageJson(const StageSummary& summary);
// For standard error: a line on what was done, and one for each warning.
std::string StageText(const StageSummary& summary);
std::string StageWarnings(const StageSummary& summary);

}  // namespace unidle
