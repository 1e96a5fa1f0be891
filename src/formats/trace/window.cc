#include "formats/trace/window.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/input_limits.h"
#include "formats/trace/cursor.h"

namespace unidle::trace {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{256} * 1024;  // Stays in the processor's cache.

// In runs of a fixed length, which the compiler turns into vector instructions.
std::int64_t CountLines(std::string_view text) {
  constexpr std::size_t kRun = 128;
  std::int64_t lines = 0;
  for (; text.size() >= kRun; text.remove_prefix(kRun)) {
    unsigned char found = 0;
    for (std::size_t i = 0; i < kRun; ++i) {
      found += text[i] == '\n' ? 1 : 0;
    }
    lines += found;
  }
  return lines + std::ranges::count(text, '\n');
}

}  // namespace

Window::Window(ByteSource source, std::string name)
    : source_(std::move(source)), name_(std::move(name)), buffer_(kBlockBytes + Cursor::kPadding) {}

std::int64_t Window::Line() {
  line_ += CountLines({buffer_.data() + counted_, begin_ - counted_});
  counted_ = begin_;
  return line_;
}

std::string Window::At(std::string_view cause) { return fmt::format("{}:{}: {}", name_, Line(), cause); }

Result<bool> Window::Extend() {
  if (exhausted_) {
    return false;
  }
  Line();
  const std::size_t kept = end_ - begin_;
  if (kept > limits::kTraceEventBytes) {
    return InputError(At("one value is larger than the limit of 16 MiB"));
  }
  std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
  begin_ = counted_ = 0;
  end_ = kept;
  // The text at least doubles, so that a long value is not parsed again and again.
  buffer_.resize(std::max(buffer_.size(), std::min(2 * kept, limits::kTraceEventBytes + 1) + Cursor::kPadding));
  const std::size_t room = buffer_.size() - Cursor::kPadding;
  while (end_ < room && !exhausted_) {
    const auto count = source_(std::span(buffer_).subspan(end_, room - end_));
    if (!count && count.error().message != kGzipCutShort) {
      return InputError(name_ + ": " + count.error().message);
    }
    end_ += count.value_or(0);
    exhausted_ = count.value_or(0) == 0;
  }
  std::memset(buffer_.data() + end_, 0, Cursor::kPadding);
  return end_ > kept;
}

}  // namespace unidle::trace
