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

// To go on from an earlier part, give its result as `hash`.
constexpr std::uint64_t Fnv1a(std::string_view bytes, std::uint64_t hash = 0xcbf29ce484222325) {
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return hash;
}

}  // namespace unidle
