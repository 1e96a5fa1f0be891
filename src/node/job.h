#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/checkpointing.h"
#include "node/child.h"

namespace unidle::node {

// The command that `unidle run` runs, with whatever saves it.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  [[nodiscard]] virtual pid_t pid() const = 0;  // Of a process above all the job's others.
  virtual Exit Wait(const Reaped& reaped) = 0;
  // The last step, once the report and the job's files are safe.
  virtual void Leave() {}
};

struct NotStarted {
  int exit_code = 1;
  std::string message;

  static NotStarted ByExec(const std::string& program, int error);
  static NotStarted By(const Error& error);
};
using Started = std::expected<std::unique_ptr<Job>, NotStarted>;

Started StartJob(const std::vector<std::string>& command, const Checkpointing& checkpointing);

}  // namespace unidle::node
