#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"

// Checksums that show damage, not forgery. They are stored, so their values must never change.
namespace unidle {

// CRC-64/XZ, as 16 hexadecimal digits.
std::string Crc(std::string_view bytes);
// Of a part of a file: the Crc of the joined Crcs of its pieces of 64 MiB, which are read in parallel.
Result<std::string> CrcOfFile(const File& file, std::uint64_t from, std::uint64_t to);

}  // namespace unidle
