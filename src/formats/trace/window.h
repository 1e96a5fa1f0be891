#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"

namespace unidle::trace {

// The part of a stream that has been read and not yet consumed, padded as a Cursor needs.
class Window {
 public:
  Window(ByteSource source, std::string name);

  [[nodiscard]] std::string_view text() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void ConsumeTo(const char* position) { begin_ = static_cast<std::size_t>(position - buffer_.data()); }
  // Adds to the text, which invalidates views of it. False at the end of the stream, also where gzip data is cut short.
  Result<bool> Extend();

  [[nodiscard]] const std::string& name() const { return name_; }
  std::int64_t Line();  // Of the start of the text.
  std::string At(std::string_view cause);

 private:
  ByteSource source_;
  std::string name_;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t counted_ = 0;  // How far `line_` has been brought.
  std::int64_t line_ = 1;
  bool exhausted_ = false;
};

}  // namespace unidle::trace
