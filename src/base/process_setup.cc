#include "base/process_setup.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

namespace unidle {

void SetUpProcess() {
  for (int descriptor = 0; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      open("/dev/null", (descriptor == STDOUT_FILENO ? O_RDONLY : O_WRONLY) | O_CLOEXEC);
    }
  }
  // Caught rather than ignored, which would outlast an exec.
  if (struct sigaction action{}; sigaction(SIGXFSZ, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
    action.sa_handler = [](int) {};
    action.sa_flags = SA_RESTART;
    sigaction(SIGXFSZ, &action, nullptr);
  }
}

}  // namespace unidle
