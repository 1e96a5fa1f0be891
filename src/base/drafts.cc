#include "base/drafts.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <list>
#include <memory>
#include <string_view>

#include "base/signals_blocked.h"

namespace unidle {
namespace {

constexpr std::array kEndings = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};

// A handler can be passed nothing, and may wait for no mutex. It may have interrupted malloc, so whoever holds
// `is_busy` only splices the list.
struct Drafts {
  std::atomic_flag is_busy;
  std::list<std::string> paths;
};

Drafts& TheDrafts();

void Acquire() {
  while (TheDrafts().is_busy.test_and_set(std::memory_order_acquire)) {
    sched_yield();
  }
}

class Turn {
 public:
  Turn() { Acquire(); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { TheDrafts().is_busy.clear(std::memory_order_release); }

 private:
  SignalsBlocked blocked_;
};

// With system calls alone, and through no link.
void RemoveInHandler(int parent, const char* name, int levels_left) {
  if (unlinkat(parent, name, 0) == 0 || levels_left == 0) {
    return;
  }
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) {
    return;
  }
  alignas(dirent64) std::array<char, 1024> block{};
  for (ssize_t size = 0; (size = getdents64(folder, block.data(), block.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(block.data() + at);
      at += entry->d_reclen;
      if (const std::string_view inner = entry->d_name; inner != "." && inner != "..") {
        RemoveInHandler(folder, entry->d_name, levels_left - 1);
      }
    }
  }
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void RemoveAllAndEnd(int signal) {
  constexpr int kMostLevels = 64;
  Acquire();  // For good, so that no other thread makes one more.
  for (const std::string& path : TheDrafts().paths) {
    // A child may still be writing in a folder.
    for (int tries = 0; tries < 3 && access(path.c_str(), F_OK) == 0; ++tries) {
      RemoveInHandler(AT_FDCWD, path.c_str(), kMostLevels);
    }
  }
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  static_cast<void>(std::signal(signal, SIG_DFL));
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  static_cast<void>(raise(signal));
  _exit(128 + signal);  // The first process of a container cannot be killed from inside it.
}

void ReplaceHandlers(sighandler_t from, sighandler_t to) {
  for (const int signal : kEndings) {
    if (struct sigaction action{}; sigaction(signal, nullptr, &action) == 0 && action.sa_handler == from) {
      action = {};
      action.sa_handler = to;
      sigfillset(&action.sa_mask);
      sigaction(signal, &action, nullptr);
    }
  }
}

// The parent's paths are dropped unread, as another thread may have been changing them.
void StartChildWithNone() {
  ReplaceHandlers(RemoveAllAndEnd, SIG_DFL);
  std::construct_at(&TheDrafts());
}

// Never destroyed, since a signal may come during the exit.
Drafts& TheDrafts() {
  static Drafts* const drafts = [] {
    pthread_atfork(nullptr, nullptr, StartChildWithNone);
    return new Drafts;
  }();
  return *drafts;
}

// A process that catches a signal cannot be ended by it while it waits for a file server that has hung.
void StopCatchingIfNone() {
  if (TheDrafts().paths.empty()) {
    ReplaceHandlers(RemoveAllAndEnd, SIG_DFL);
  }
}

}  // namespace

std::string MakeDraft(std::string path, const std::function<bool(char* path)>& make) {
  std::list<std::string> fresh = {path};
  int error = 0;
  {
    const Turn turn;
    ReplaceHandlers(SIG_DFL, RemoveAllAndEnd);
    if (make(path.data())) {
      std::ranges::copy(path, fresh.front().begin());
      TheDrafts().paths.splice(TheDrafts().paths.end(), fresh);
      return path;
    }
    error = errno;
    StopCatchingIfNone();
  }
  errno = error;
  return {};
}

void ForgetDraft(const std::string& path) {
  std::list<std::string> gone;
  const Turn turn;
  std::list<std::string>& paths = TheDrafts().paths;
  if (const auto found = std::ranges::find(paths, path); found != paths.end()) {
    gone.splice(gone.end(), paths, found);
  }
  StopCatchingIfNone();
}

std::string DraftName(const std::filesystem::path& path, pid_t writer, int attempt) {
  return fmt::format("{}.{}{}.part", path.string(), writer, attempt == 0 ? "" : fmt::format("-{}", attempt));
}

}  // namespace unidle
