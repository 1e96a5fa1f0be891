#include "report/checkpoint_report.h"

#include <fmt/core.h>

#include "base/amounts.h"
#include "base/escape.h"
#include "report/json_values.h"

namespace unidle {

std::string TerminalReport(const CheckpointCheck& check) {
  std::string text = check.pid ? fmt::format("Process {} ", *check.pid) : "Jobs on this machine ";
  text += check.CanSave() ? fmt::format("can be checkpointed with CRIU {}, as far as can be told beforehand.\n",
                                        ForTerminal(check.criu))
                          : "cannot be checkpointed.\n";
  if (check.host_bytes) {
    text += fmt::format("An image would hold {} {} with about {} of memory{}.\n", *check.processes,
                        check.processes == 1 ? "process" : "processes", FormatBytes(*check.host_bytes),
                        check.gpu_bytes ? ", and " + FormatBytes(*check.gpu_bytes) + " from the GPU" : "");
  }
  for (const Obstacle& obstacle : check.obstacles) {
    text +=
        fmt::format("  {}: {}\n", obstacle.is_certain ? "Because" : "Note", ForTerminal(RepairUtf8(obstacle.reason)));
  }
  return text;
}

std::string JsonReport(const CheckpointCheck& check) {
  json::Out obstacles = json::Out::array();
  for (const Obstacle& obstacle : check.obstacles) {
    obstacles.push_back(
        {{"id", obstacle.id}, {"reason", RepairUtf8(obstacle.reason)}, {"certain", obstacle.is_certain}});
  }
  return json::Dump({{"schema", 1},
                     {"kind", "checkpoint_check"},
                     {"ok", check.CanSave()},
                     {"criu", json::TextIf(check.criu)},
                     {"pid", check.pid ? json::Out(*check.pid) : nullptr},
                     {"processes", check.processes ? json::Out(*check.processes) : nullptr},
                     {"host_bytes", json::Number(check.host_bytes)},
                     {"gpu_bytes", json::Number(check.gpu_bytes)},
                     {"obstacles", obstacles}});
}

std::string TerminalReport(const SavedImage& image) {
  return fmt::format("Saved process {} in {}: {}, after a pause of {:.1f} s. It {}.\n", image.pid,
                     ForTerminal(RepairUtf8(image.path)), FormatBytes(image.bytes), Seconds(image.pause),
                     image.is_stopped ? "has been ended" : "goes on");
}

std::string JsonReport(const SavedImage& image) {
  return json::Dump({{"schema", 1},
                     {"kind", "checkpoint"},
                     {"path", RepairUtf8(image.path)},
                     {"pid", image.pid},
                     {"image_bytes", json::Number(image.bytes)},
                     {"pause_s", json::Number(Seconds(image.pause))},
                     {"stopped", image.is_stopped}});
}

}  // namespace unidle
