#pragma once

#include <optional>
#include <string>

#include "model/notes.h"

namespace unidle::profile {

// What the user says of the job. Amounts are for one step of all its GPUs together.
struct StatedWork {
  std::optional<double> flops;
  std::optional<double> bytes;
  std::optional<double> parameters;
  std::optional<double> tokens;
  bool inference = false;
  std::string gpu;
  std::optional<double> peak_flops;
  std::optional<double> peak_bytes;
};

// Rates are for one GPU, a second.
struct Efficiency {
  std::optional<double> flops;
  std::optional<double> bytes;
  std::optional<double> peak_flops;
  std::optional<double> peak_bytes;
  std::string flops_basis;  // stated, model or shapes.
  std::string bytes_basis;
  std::optional<double> shape_coverage;  // The share of matrix kernels' time whose operators have known shapes.

  [[nodiscard]] std::optional<double> mfu() const {
    return flops && peak_flops ? std::optional(*flops / *peak_flops) : std::nullopt;
  }
  [[nodiscard]] std::optional<double> mbu() const {
    return bytes && peak_bytes ? std::optional(*bytes / *peak_bytes) : std::nullopt;
  }
};

// The peaks, and whatever rates follow from what was stated.
Efficiency StatedEfficiency(const StatedWork& work, const std::string& gpu_model, double gpus,
                            std::optional<double> step_s);
// Warns of what keeps a stated figure from being used, and of a result over the peak.
void CheckEfficiency(const StatedWork& work, const Efficiency& efficiency, Notes& notes);

}  // namespace unidle::profile
