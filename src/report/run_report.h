#pragma once

#include <string>

#include "model/price.h"
#include "profile/job_run.h"
#include "report/job_parts.h"

namespace unidle {

struct RunView {
  const profile::JobRun& run;
  const PriceList& prices;
  std::string traces;  // Their folder.

  // Of the GPUs that the job uses on all its machines, or of those it holds here if it uses none.
  [[nodiscard]] std::optional<job::Cost> Cost() const;
  [[nodiscard]] double HeldGpuHours() const;
  [[nodiscard]] std::string Outcome() const;  // "python train.py ended after 12 s"
  // A line each for the host, PyTorch, efficiency and cost.
  [[nodiscard]] std::vector<std::string> Facts() const;
};

std::string TerminalReport(const RunView& view, bool colour);
std::string JsonReport(const RunView& view);
std::string HtmlReport(const RunView& view);

}  // namespace unidle
