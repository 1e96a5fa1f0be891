#include "base/byte_source.h"

#include <fmt/core.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "base/escape.h"
#include "base/input_limits.h"

namespace unidle {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kBlockBytes = 65536;
constexpr std::size_t kHeadBytes = 4096;

Result<std::string> ReadBlock(ByteSource& source, std::size_t bytes) {
  std::string block(bytes, '\0');
  std::size_t filled = 0;
  while (filled < bytes) {
    const std::size_t count = UNIDLE_TRY(source(std::span(block).subspan(filled)));
    if (count == 0) {
      break;
    }
    filled += count;
  }
  block.resize(filled);
  return block;
}

// Gives `head`, and then what the source has left.
ByteSource Prefixed(std::string head, ByteSource source) {
  return [first = MemorySource(std::move(head)), rest = std::move(source)](std::span<char> into) mutable {
    const auto count = first(into);
    return count == 0U ? rest(into) : count;
  };
}

// ISA-L inflates several times as fast as zlib.
class Inflater {
 public:
  explicit Inflater(ByteSource source) : source_(std::move(source)) {
    isal_inflate_init(&stream_);
    stream_.crc_flag = ISAL_GZIP;
  }

  Result<std::size_t> Read(std::span<char> into) {
    stream_.next_out = reinterpret_cast<std::uint8_t*>(into.data());
    stream_.avail_out = static_cast<std::uint32_t>(into.size());
    while (stream_.avail_out == into.size()) {
      if (stream_.avail_in == 0) {
        stream_.avail_in = static_cast<std::uint32_t>(UNIDLE_TRY(source_(input_)));
        stream_.next_in = reinterpret_cast<std::uint8_t*>(input_.data());
        bytes_in_ += stream_.avail_in;
      }
      const bool at_end = stream_.avail_in == 0;
      if (stream_.block_state == ISAL_BLOCK_FINISH) {
        if (at_end) {
          return 0;
        }
        // Another member must follow. ISA-L would take a few stray bytes for a header that is cut short.
        if (*stream_.next_in != 0x1F) {
          return InputError("the gzip data is damaged");
        }
        isal_inflate_reset(&stream_);
        stream_.crc_flag = ISAL_GZIP;
      }
      if (isal_inflate(&stream_) != ISAL_DECOMP_OK) {
        return InputError("the gzip data is damaged");
      }
      if (at_end && stream_.avail_out == into.size() && stream_.block_state != ISAL_BLOCK_FINISH) {
        return InputError(std::string(kGzipCutShort));
      }
    }
    const std::size_t count = into.size() - stream_.avail_out;
    bytes_out_ += count;
    const std::uint64_t allowed = std::max(limits::kInflateGraceBytes, limits::kInflateRatio * bytes_in_);
    if (bytes_out_ > std::min(allowed, limits::kInflatedBytes)) {
      return InputError(
          fmt::format("decompresses past the limit of {} times its size, or 1 TiB; gunzip it first if it is real",
                      limits::kInflateRatio));
    }
    return count;
  }

 private:
  ByteSource source_;
  inflate_state stream_{};
  std::array<char, kBlockBytes> input_{};
  std::uint64_t bytes_in_ = 0;
  std::uint64_t bytes_out_ = 0;
};

class Utf16Decoder {
 public:
  Utf16Decoder(ByteSource source, bool big_endian) : source_(std::move(source)), high_byte_(big_endian ? 0 : 1) {}

  Result<std::size_t> operator()(std::span<char> into) {
    while (decoded_.empty()) {
      const std::string block = UNIDLE_TRY(ReadBlock(source_, kBlockBytes));
      if (block.empty()) {
        return 0;
      }
      for (std::size_t i = 0; i + 1 < block.size(); i += 2) {
        Append(static_cast<unsigned char>(block[i + high_byte_]) * 256U +
               static_cast<unsigned char>(block[i + 1 - high_byte_]));
      }
    }
    const std::size_t count = decoded_.copy(into.data(), into.size());
    decoded_.erase(0, count);
    return count;
  }

 private:
  void Append(char32_t unit) {
    const char32_t lead = std::exchange(lead_, 0);
    if (unit >= 0xD800 && unit < 0xDC00) {
      lead_ = unit;
    } else if (unit >= 0xDC00 && unit < 0xE000) {
      AppendUtf8(lead == 0 ? U'?' : 0x10000 + ((lead - 0xD800) << 10U) + (unit - 0xDC00), decoded_);
    } else {
      AppendUtf8(unit, decoded_);
    }
  }

  ByteSource source_;
  std::size_t high_byte_;
  char32_t lead_ = 0;
  std::string decoded_;
};

ByteSource WithLineFeeds(ByteSource source) {
  return [inner = std::move(source)](std::span<char> into) mutable {
    auto count = inner(into);
    std::ranges::replace(into.first(count.value_or(0)), '\r', '\n');
    return count;
  };
}

const char* WhyNotText(std::string_view head) {
  if (head.starts_with("PK\3\4")) {
    return "a zip archive or a spreadsheet; unpack it, or save it as CSV";
  }
  if (head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("\3757zXZ") || head.starts_with("BZh9")) {
    return "compressed with something other than gzip; unpack it, or pipe it to '-'";
  }
  return head.substr(0, 1024).contains('\0') ? "not a text file" : nullptr;
}

}  // namespace

ByteSource FileSource(File file) {
  return [owned = std::move(file)](std::span<char> into) { return owned.Read(into); };
}

ByteSource MemorySource(std::string bytes) {
  return [owned = std::move(bytes), at = std::size_t{0}](std::span<char> into) mutable -> Result<std::size_t> {
    const std::size_t count = owned.copy(into.data(), into.size(), at);
    at += count;
    return count;
  };
}

Result<Unpacked> Unpack(ByteSource source) {
  std::string head = UNIDLE_TRY(ReadBlock(source, kHeadBytes));
  const bool is_gzip = head.starts_with("\x1F\x8B");
  if (is_gzip) {
    auto inflater = std::make_unique<Inflater>(Prefixed(head, std::move(source)));
    source = [owned = std::move(inflater)](std::span<char> into) { return owned->Read(into); };
    head = UNIDLE_TRY(ReadBlock(source, kHeadBytes));
  }
  return Unpacked{Prefixed(head, std::move(source)), head, is_gzip};
}

Result<ByteSource> Decoded(ByteSource source) {
  Unpacked unpacked = UNIDLE_TRY(Unpack(std::move(source)));
  return AsText(std::move(unpacked.source));
}

Result<ByteSource> AsText(ByteSource source) {
  Result<std::string> first = ReadBlock(source, kHeadBytes);
  if (!first) {
    return std::unexpected(first.error());
  }
  std::string& head = *first;
  const auto zeros_at = [&](std::size_t at) {
    return head.size() >= 4 && head[at] == 0 && head[at + 2] == 0 && head[1 - at] != 0 && head[3 - at] != 0;
  };
  const bool big_endian = head.starts_with("\xFE\xFF") || zeros_at(0);
  if (big_endian || head.starts_with("\xFF\xFE") || zeros_at(1)) {
    source = Utf16Decoder(Prefixed(head, std::move(source)), big_endian);
    head = UNIDLE_TRY(ReadBlock(source, kHeadBytes));
  }
  while (head.starts_with("\xEF\xBB\xBF"sv)) {
    head.erase(0, 3);
  }
  if (const char* reason = WhyNotText(head)) {
    return UnusableError(reason);
  }
  const bool carriage_returns = head.contains('\r') && !head.contains('\n') && head.find('\r') + 1 < head.size();
  ByteSource text = Prefixed(std::move(head), std::move(source));
  return carriage_returns ? WithLineFeeds(std::move(text)) : std::move(text);
}

}  // namespace unidle
