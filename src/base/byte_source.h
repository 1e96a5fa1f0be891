#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"

namespace unidle {

// Fills the start of a buffer and returns how many bytes it gave; 0 at the end.
using ByteSource = std::move_only_function<Result<std::size_t>(std::span<char>)>;

ByteSource FileSource(File file);
ByteSource MemorySource(std::string bytes);

// The error of gzip data that ends early. Everything before the cut has been given by then.
constexpr std::string_view kGzipCutShort = "the gzip data is cut short";

struct Unpacked {
  ByteSource source;  // From the start, `head` included.
  std::string head;
  bool was_gzip = false;
};

// Undoes gzip, if that is what the content is.
Result<Unpacked> Unpack(ByteSource source);

// Undoes UTF-16, a byte-order mark and CR line ends, as the content calls for. Refuses binary content.
Result<ByteSource> AsText(ByteSource source);
// Both.
Result<ByteSource> Decoded(ByteSource source);

}  // namespace unidle
