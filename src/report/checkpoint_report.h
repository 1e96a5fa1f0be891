#pragma once

#include <string>

#include "base/time.h"
#include "model/checkpoint_check.h"

namespace unidle {

struct SavedImage {
  std::string path;
  int pid = 0;
  double bytes = 0;
  Duration pause{};
  bool is_stopped = false;
};

std::string TerminalReport(const CheckpointCheck& check);
std::string JsonReport(const CheckpointCheck& check);
std::string TerminalReport(const SavedImage& image);
std::string JsonReport(const SavedImage& image);

}  // namespace unidle
