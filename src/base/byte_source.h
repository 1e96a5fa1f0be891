#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/error.h"
#include "base/file.h"

namespace unidle {

// Fills the start of a buffer and returns how many bytes it gave; 0 at the end.
using ByteSource = std::move_only_function<Result<std::size_t>(std::span<char>)>;

ByteSource FileSource(File file);
ByteSource MemorySource(std::string bytes);

// Undoes gzip, UTF-16, a byte-order mark and CR line ends, as the content calls for. Refuses binary content.
Result<ByteSource> Decoded(ByteSource source);

}  // namespace unidle
