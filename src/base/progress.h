#pragma once

#include <cstdint>
#include <string_view>

namespace unidle {

// One status line on standard error, shown only on a terminal and erased at the end.
class Progress {
 public:
  // A command that keeps running has a log instead.
  enum class Mode : std::uint8_t { kOnTerminal, kSilent };

  explicit Progress(Mode mode = Mode::kOnTerminal);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  void Show(std::string_view text);
  void Clear();

 private:
  bool enabled_;
  bool shown_ = false;
};

}  // namespace unidle
