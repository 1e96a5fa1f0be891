#pragma once

#include "predict/job.h"

namespace unidle::predict {

// One pass of one micro-batch, in seconds.
struct Pass {
  double compute = 0;
  double communication = 0;  // The part that compute does not hide.
  double host = 0;           // To launch it all.

  Pass& operator+=(const Pass& other);
  Pass operator*(double times) const { return {compute * times, communication * times, host * times}; }
};

struct Passes {
  Pass forward;
  Pass backward;  // With what it recomputes.

  Passes& operator+=(const Passes& other);
  Passes operator*(double times) const { return {forward * times, backward * times}; }
};

class LayerTimer {
 public:
  LayerTimer(const Job& job, const Machine& machine, const Constants& constants)
      : job_(job),
        device_(*machine.gpu, constants),
        fabric_(machine, constants),
        constants_(constants),
        // Fused layers are autograd functions written in Python, whose calls take twice as long as PyTorch's own.
        call_s_(constants.host_call_s * (job.recipe.framework.fused_layer ? 2 : 1)) {}

  [[nodiscard]] Passes Layer(const Block& block) const;
  [[nodiscard]] Passes Embedding() const;
  [[nodiscard]] Passes Head() const;  // With the loss.

 private:
  [[nodiscard]] Pass Kernels(double bytes, double calls) const;
  [[nodiscard]] Pass Multiply(const Product& product, NumberType type) const;
  [[nodiscard]] Pass Talk(double seconds, double calls) const;
  [[nodiscard]] Passes Products(const Block& block, const Linear& linear) const;
  [[nodiscard]] Passes Adapters(const Linear& local) const;
  [[nodiscard]] Passes FusedAttention(const Block& block) const;
  [[nodiscard]] Passes EagerAttention(const Block& block) const;
  [[nodiscard]] Passes Norms(double elements, double count) const;
  [[nodiscard]] Passes Pointwise(const Block& block) const;
  [[nodiscard]] Passes Exchanges(const Block& block, const Passes& attention) const;

  const Job& job_;
  Device device_;
  Fabric fabric_;
  const Constants& constants_;
  double call_s_;
};

}  // namespace unidle::predict
