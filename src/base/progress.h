#pragma once

#include <string_view>

namespace unidle {

// One status line on standard error, shown only on a terminal and erased at the end.
class Progress {
 public:
  Progress();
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
