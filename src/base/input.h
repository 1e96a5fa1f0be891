#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/error.h"

namespace unidle {

// Streams one decoded input by line or by block, in bounded memory.
// A failure ends the stream and is kept: check status() once reading stops.
class Input {
 public:
  static Result<Input> Open(const std::string& path);
  static Result<Input> FromFile(File file, std::string name);
  static Result<Input> FromBytes(std::string bytes, std::string name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::uint64_t stored_bytes() const { return stored_bytes_; }  // 0 where unknown.
  [[nodiscard]] std::int64_t line() const { return line_; }                   // Of the line last returned.
  [[nodiscard]] const Status& status() const { return status_; }
  // Whether the line last returned was ended by the end of the input rather than by a line break.
  [[nodiscard]] bool line_unterminated() const { return unterminated_; }

  // Views last until the next call. NextLine drops the line break.
  std::optional<std::string_view> NextLine();
  void UnreadLine();  // Valid once after NextLine.
  std::string_view Peek(std::size_t bytes);
  std::string_view NextBlock();
  // All of the input, or why it cannot be read. A file that is larger as stored is refused unread.
  Result<std::string_view> Whole(std::size_t most_bytes);

  // "name:line: cause"
  [[nodiscard]] std::string At(std::int64_t line, std::string_view cause) const;

 private:
  static Result<Input> From(ByteSource source, std::string name);
  Input() = default;
  bool Fill();

  ByteSource source_;
  std::string name_;
  std::uint64_t stored_bytes_ = 0;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t last_line_begin_ = 0;
  std::int64_t line_ = 0;
  bool exhausted_ = false;
  bool unterminated_ = false;
  Status status_;
};

}  // namespace unidle
