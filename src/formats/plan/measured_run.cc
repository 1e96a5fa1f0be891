#include <algorithm>

#include "formats/plan/figures.h"
#include "formats/plan/json_document.h"
#include "formats/plan/readers.h"

namespace unidle {

Result<MeasuredRun> ReadMeasuredRun(const std::string& path) {
  Input input = UNIDLE_TRY(Input::Open(path));
  JsonDocument document;
  const Json report = UNIDLE_TRY(document.Read(input, limits::kDocumentBytes));
  if (report["kind"].String() != "run" || report["schema"].Number() != 1) {
    return document.Fault("kind", "expected a report that `unidle run` saved, with schema 1");
  }
  const Json metrics = report["metrics"];
  MeasuredRun run{.gpus = std::max({1, Count(metrics["gpus"]), Count(metrics["ranks"])})};
  for (const Json gpu : report["gpus"].Items()) {
    run.gpu = gpu["used"].IsTrue() ? gpu["name"].Text() : run.gpu;
  }
  for (const Json process : report["processes"].Items()) {
    run.gpu = process["gpu"].present() ? process["gpu"].Text() : run.gpu;
    run.allocated_bytes = std::max(run.allocated_bytes, Positive(process["peak_allocated_bytes"]));
  }
  if (!Positive(metrics["step_ms"]) || run.gpu.empty()) {
    return document.Fault("step_ms", "this run has no timed steps on a GPU");
  }
  run.step_s = *Positive(metrics["step_ms"]) / 1e3;
  // The host may wait for data while the GPU still works, so the GPU's own idle time bounds the loss.
  const double waits =
      Positive(metrics["data_loader_percent"]).value_or(0) + Positive(metrics["checkpoint_percent"]).value_or(0);
  run.waiting_share = std::clamp(std::min(waits, metrics["idle_percent"].Number().value_or(waits)) / 100, 0.0, 0.99);
  return run;
}

}  // namespace unidle
