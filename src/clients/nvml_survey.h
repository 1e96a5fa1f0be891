#pragma once

#include <memory>
#include <vector>

#include "base/error.h"
#include "model/device_sample.h"

namespace unidle {

// Reads all that the agent reports, one card at a time, and touches no card that it was not asked for.
// Any call can block for good. A process has one survey, and lets go of the driver only by ending.
class NvmlSurvey {
 public:
  static Result<NvmlSurvey> Open();
  NvmlSurvey(NvmlSurvey&&) noexcept;
  NvmlSurvey& operator=(NvmlSurvey&&) = delete;
  NvmlSurvey(const NvmlSurvey&) = delete;
  NvmlSurvey& operator=(const NvmlSurvey&) = delete;
  ~NvmlSurvey();

  [[nodiscard]] int count() const;
  // The card, and then its MIG instances. Activity covers the time since the card was last read; the first time,
  // utilization is that of the moment and GPM gives nothing.
  std::vector<DeviceSample> Read(int index);

 private:
  class State;
  explicit NvmlSurvey(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace unidle
