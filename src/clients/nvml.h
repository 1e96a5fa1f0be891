#pragma once

#include <memory>
#include <vector>

#include "base/error.h"
#include "model/gpu_reading.h"

namespace unidle {

// The driver's library, loaded at run time. A function that it lacks or that fails leaves one reading unknown.
// On a sick GPU any call can block for minutes.
class Nvml {
 public:
  // The error says why there is no GPU to read.
  static Result<Nvml> Open();
  Nvml(Nvml&&) noexcept;
  Nvml& operator=(Nvml&&) = delete;
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // GPM's readings cover the time since the last call, which must be over 100 ms.
  std::vector<GpuReading> Read();

 private:
  struct State;
  explicit Nvml(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace unidle
