#include "base/input.h"

#include <fmt/core.h>

#include <cstring>

#include "base/amounts.h"
#include "base/input_limits.h"

namespace unidle {

Result<Input> Input::From(ByteSource source, std::string name) {
  auto decoded = Decoded(std::move(source));
  if (!decoded) {
    return std::unexpected(Error{decoded.error().kind, name + ": " + decoded.error().message});
  }
  Input input;
  input.source_ = std::move(*decoded);
  input.name_ = std::move(name);
  return input;
}

Result<Input> Input::FromFile(File file, std::string name) {
  const std::uint64_t bytes = file.Size();
  Input input = UNIDLE_TRY(From(FileSource(std::move(file)), std::move(name)));
  input.stored_bytes_ = bytes;
  return input;
}

Result<Input> Input::Open(const std::string& path) {
  File file = UNIDLE_TRY(File::Open(path));
  return FromFile(std::move(file), path == "-" ? "standard input" : path);
}

Result<Input> Input::FromBytes(std::string bytes, std::string name) {
  return From(MemorySource(std::move(bytes)), std::move(name));
}

std::string Input::At(std::int64_t line, std::string_view cause) const {
  return fmt::format("{}:{}: {}", name_, line, cause);
}

bool Input::Fill() {
  constexpr std::size_t kLargestRead = std::size_t{256} * 1024;
  if (exhausted_) {
    return false;
  }
  if (begin_ > 0) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
  }
  // Small inputs are many (one per job comment or API page), so the buffer starts small.
  if (buffer_.size() < kLargestRead) {
    buffer_.resize(std::max<std::size_t>(8192, buffer_.size() * 2));
  } else if (buffer_.size() - end_ < kLargestRead / 2) {
    buffer_.resize(end_ + kLargestRead);  // Its capacity doubles, and what is spare of that is never touched.
  }
  const auto count = source_(std::span(buffer_).subspan(end_));
  if (!count) {
    status_ = InputError(name_ + ": " + count.error().message);
    end_ = 0;
  }
  exhausted_ = count.value_or(0) == 0;
  end_ += count.value_or(0);
  return !exhausted_;
}

std::optional<std::string_view> Input::NextLine() {
  std::size_t searched = 0;
  std::size_t length = 0;
  while (true) {
    const std::string_view held(buffer_.data() + begin_, end_ - begin_);
    length = held.find('\n', searched);
    searched = held.size();
    if (std::min(length, held.size()) > limits::kLineBytes) {
      status_ = InputError(At(line_ + 1, "the line is longer than the limit of 4 MiB"));
      exhausted_ = true;
      begin_ = end_;
      return std::nullopt;
    }
    unterminated_ = length == std::string_view::npos;
    if (!unterminated_) {
      break;
    }
    if (!Fill()) {
      length = end_ - begin_;
      if (length == 0) {
        return std::nullopt;
      }
      break;
    }
  }
  std::string_view text(buffer_.data() + begin_, length);
  last_line_begin_ = begin_;
  begin_ += unterminated_ ? length : length + 1;
  ++line_;
  while (text.ends_with('\r')) {
    text.remove_suffix(1);
  }
  // Files that were joined with cat keep the byte-order mark of each part.
  if (text.starts_with("\xEF\xBB\xBF")) {
    text.remove_prefix(3);
  }
  return text;
}

void Input::UnreadLine() {
  begin_ = last_line_begin_;
  --line_;
}

std::string_view Input::Peek(std::size_t bytes) {
  while (end_ - begin_ < bytes && Fill()) {
  }
  return {buffer_.data() + begin_, std::min(bytes, end_ - begin_)};
}

Result<std::string_view> Input::Whole(std::size_t most_bytes) {
  const std::string_view text = stored_bytes_ > most_bytes ? "" : Peek(most_bytes + 1);
  UNIDLE_TRY(status_);
  if (std::max<std::uint64_t>(stored_bytes_, text.size()) > most_bytes) {
    return InputError(At(1, "larger than the limit of " + FormatBytes(static_cast<double>(most_bytes))));
  }
  return text;
}

std::string_view Input::NextBlock() {
  if (begin_ == end_) {
    Fill();
  }
  const std::string_view block(buffer_.data() + begin_, end_ - begin_);
  begin_ = end_;
  return block;
}

}  // namespace unidle
