#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/time.h"

namespace unidle::node {

// A forked copy of this process that does one thing, so that it can hang or crash alone. It is killed on destruction.
class Helper {
 public:
  // Other threads must take no lock that `work` needs, other than malloc's. `work` gets its end of the channel, and no
  // other descriptor. The helper starts with all signals blocked, and under a name that a search for the job's or for
  // ours does not find.
  static Result<Helper> Start(const char* name, const std::function<void(const File& channel)>& work);
  Helper(Helper&& other) noexcept : pid_(std::exchange(other.pid_, 0)), channel_(std::move(other.channel_)) {}
  Helper& operator=(Helper&&) = delete;
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] const File& channel() const { return channel_; }
  // For a caller that reaps every child: once reaped, the helper's id may be another process's.
  void NoteReaped(pid_t pid) { pid_ = pid == pid_ ? 0 : pid_; }

 private:
  Helper(pid_t pid, File channel) : pid_(pid), channel_(std::move(channel)) {}

  pid_t pid_;
  File channel_;
};

// A channel keeps messages apart. They are at most this long.
constexpr std::size_t kMessageBytes = 4096;

bool Send(const File& channel, std::string_view message);
// Nothing if none came in time; empty once the other end has closed.
std::optional<std::string> Receive(const File& channel, Duration timeout);

template <typename T>
std::string_view BytesOf(const T& value) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kMessageBytes);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

template <typename T>
std::optional<T> FromBytes(std::string_view message) {
  std::optional<T> value;
  if (message.size() == sizeof(T)) {
    message.copy(reinterpret_cast<char*>(&value.emplace()), sizeof(T));
  }
  return value;
}

}  // namespace unidle::node
