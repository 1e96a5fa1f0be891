#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <utility>

namespace unidle {

enum class ErrorKind : std::uint8_t {
  kInput,     // Bad usage or a damaged file.
  kUnusable,  // An intact file that holds nothing we read. Passed over when it was found in a folder.
  kExternal,  // A server, command or disk failed.
  kGate,      // All went well, and the result met a condition that the user asked to fail on.
};

struct Error {
  ErrorKind kind = ErrorKind::kInput;
  std::string message;
};

template <typename T>
using Result = std::expected<T, Error>;
using Status = Result<void>;

inline std::unexpected<Error> InputError(std::string message) {
  return std::unexpected(Error{ErrorKind::kInput, std::move(message)});
}
inline std::unexpected<Error> UnusableError(std::string message) {
  return std::unexpected(Error{ErrorKind::kUnusable, std::move(message)});
}
inline std::unexpected<Error> ExternalError(std::string message) {
  return std::unexpected(Error{ErrorKind::kExternal, std::move(message)});
}

}  // namespace unidle

// Yields the value of a Result, or returns its error from the enclosing function.
#define UNIDLE_TRY(...)                                        \
  ({                                                           \
    auto unidle_tried = (__VA_ARGS__);                         \
    if (!unidle_tried) {                                       \
      return std::unexpected(std::move(unidle_tried).error()); \
    }                                                          \
    std::move(unidle_tried).value();                           \
  })
