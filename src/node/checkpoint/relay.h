#pragma once

#include <sys/types.h>

#include <array>
#include <vector>

#include "base/file.h"

namespace unidle::checkpoint {

// Stands between a job and our output. A pipe, unlike a terminal or a log that has grown, can be swapped on a restore.
class Relay {
 public:
  static Result<Relay> Start();

  // The job's input, which is empty unless ours is a pipe, its output and its errors.
  [[nodiscard]] const std::array<File, 3>& streams() const { return streams_; }
  // Once the job has them.
  void LetGo() { streams_ = {}; }
  // Waits a few seconds for the job's last output to pass.
  void Finish();

 private:
  Status Copy(int descriptor);

  std::array<File, 3> streams_;
  std::vector<pid_t> copiers_;
};

}  // namespace unidle::checkpoint
