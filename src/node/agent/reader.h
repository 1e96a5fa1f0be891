#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "model/device_sample.h"
#include "node/helper.h"

namespace unidle::node::agent {

// A card, and then its MIG instances.
using CardSample = std::vector<DeviceSample>;

// A child process that holds NVML open, and reads a card when asked.
class Reader {
 public:
  static Result<Reader> Start();

  [[nodiscard]] pid_t pid() const { return helper_.pid(); }
  // Once NVML has started.
  [[nodiscard]] std::optional<int> count() const { return count_; }
  // Why it will say no more, or empty.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  // One question at a time. It may be asked before NVML has started.
  void Ask(int index) const;
  // Waits for NVML to start, and says whether it has.
  bool AwaitStart(Time deadline);
  std::optional<CardSample> AwaitAnswer(Time deadline);

 private:
  explicit Reader(Helper helper) : helper_(std::move(helper)) {}
  bool Hear(Time deadline);

  Helper helper_;
  std::optional<int> count_;
  std::string failure_;
  CardSample answer_;
  bool is_answered_ = false;
};

}  // namespace unidle::node::agent
