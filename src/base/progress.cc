#include "base/progress.h"

#include <unistd.h>

#include <iostream>

#include "base/escape.h"
#include "base/file.h"

namespace unidle {

Progress::Progress(Mode mode)
    : enabled_(mode == Mode::kOnTerminal && isatty(STDERR_FILENO) == 1 && Environment("TERM") != "dumb") {}

void Progress::Show(std::string_view text) {
  if (!enabled_) {
    return;
  }
  std::cerr << "\r\033[K" + Shorten(ForTerminal(text), 78);
  shown_ = true;
}

void Progress::Clear() {
  if (shown_) {
    std::cerr << "\r\033[K";
  }
  shown_ = false;
}

}  // namespace unidle
