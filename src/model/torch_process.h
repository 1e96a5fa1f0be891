#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

// What the hook saw in one PyTorch process. Counts and times are of the timed steps: those after warm-up that were not
// being traced.
namespace unidle {

struct Setting {
  std::string value;  // As Python prints it.
  std::string site;   // "train.py:41"; empty where no line is known to set it.
};

class Settings {
 public:
  std::map<std::string, Setting, std::less<>> entries;

  [[nodiscard]] const Setting& operator[](std::string_view name) const {
    static const Setting absent;
    const auto entry = entries.find(name);
    return entry == entries.end() ? absent : entry->second;
  }
  [[nodiscard]] bool IsOn(std::string_view name) const { return (*this)[name].value == "True"; }
  [[nodiscard]] bool IsOff(std::string_view name) const { return (*this)[name].value == "False"; }
};

struct LoaderUse {
  std::string site;
  Settings settings;
  double batches = 0;
  double wait_s = 0;
  double restart_s = 0;     // Of the wait: for the first batch of each pass.
  double slow_batches = 0;  // Waited for at least 5 ms.
  double steps = 0;         // In which it was used.
  double made = 0;          // How many loaders its line has made.
};

struct SaveUse {
  std::string site;
  std::string call;
  double count = 0;
  double wait_s = 0;
  std::optional<double> bytes;
  std::optional<double> every_steps;  // Between the last two.
};

// A line of the user's code at which the stepping thread was found.
struct HotLine {
  std::string site;
  std::string text;
  std::string place;  // loader, save, compile, collective, backward, optimizer, sync, copy, model or own.
  double share = 0;
};

enum class TraceState : std::uint8_t { kOff, kPending, kWritten, kDeclined };

struct TorchProcess {
  std::string host;
  int pid = 0;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::optional<int> local_world_size;
  std::string torch_version;

  double cpus = 0;  // That it may run on.

  std::string step_source;  // optimizer or loader.
  double steps = 0;
  double timed_steps = 0;
  double timed_s = 0;
  double timed_cpu_s = 0;                // Of the stepping thread.
  std::optional<double> first_timed_at;  // Seconds since 1970.
  std::optional<double> last_timed_at;
  std::optional<double> paused_at;  // For the trace.
  std::optional<double> resumed_at;
  std::optional<double> median_step_s;
  std::optional<double> step_before_trace_s;
  std::optional<double> step_after_trace_s;
  double skipped_steps = 0;  // By a gradient scaler, after an overflow.

  std::vector<LoaderUse> loaders;  // The longest wait first, as are the saves.
  std::vector<SaveUse> saves;
  Settings settings;
  double samples = 0;                                 // Of the stack.
  std::map<std::string, double, std::less<>> places;  // Shares of the samples.
  std::vector<HotLine> hot_lines;

  std::string gpu_name;
  std::vector<std::string> gpu_uuids;
  std::optional<double> peak_allocated_bytes;
  std::optional<double> peak_reserved_bytes;
  std::optional<double> capacity_bytes;
  double allocator_retries = 0;
  double out_of_memory_errors = 0;
  bool ended_out_of_memory = false;  // It exited within seconds of one.

  TraceState trace = TraceState::kOff;
  std::string trace_detail;         // The file's name, or why there is none.
  std::vector<std::string> faults;  // The hook's own.

  [[nodiscard]] bool timed() const { return timed_steps > 0 && timed_s > 0; }
  [[nodiscard]] double ShareOf(double seconds) const { return timed() ? seconds / timed_s : 0; }
  [[nodiscard]] double ShareIn(std::string_view place) const {
    const auto entry = places.find(place);
    return entry == places.end() ? 0 : entry->second;
  }
  // The one that feeds training: that used in the most steps. Null if there is none.
  [[nodiscard]] const LoaderUse* MainLoader() const {
    return loaders.empty() ? nullptr : &*std::ranges::max_element(loaders, {}, [](const LoaderUse& use) {
      return std::pair(use.steps, use.batches);
    });
  }
  [[nodiscard]] double LoaderShare() const { return ShareOfAll(loaders); }
  [[nodiscard]] double SaveShare() const { return ShareOfAll(saves); }

 private:
  template <typename Uses>
  [[nodiscard]] double ShareOfAll(const Uses& uses) const {
    double seconds = 0;
    for (const auto& use : uses) {
      seconds += use.wait_s;
    }
    return ShareOf(seconds);
  }
};

}  // namespace unidle
