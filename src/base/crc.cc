#include "base/crc.h"

#include <fmt/core.h>
#include <isa-l/crc64.h>

#include <algorithm>
#include <vector>

#include "base/input_limits.h"
#include "base/parallel.h"

namespace unidle {
namespace {

constexpr std::uint64_t kPieceBytes = 64 * limits::kMib;
constexpr std::size_t kReaders = 8;

std::uint64_t Extend(std::uint64_t crc, std::string_view bytes) {
  return crc64_ecma_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

Result<std::string> CrcOfPiece(const File& file, std::uint64_t from, std::uint64_t to) {
  std::uint64_t crc = 0;
  for (std::string block; from < to; from += block.size()) {
    block.resize(std::min<std::uint64_t>(limits::kMib, to - from));
    UNIDLE_TRY(file.ReadAt(from, block));
    crc = Extend(crc, block);
  }
  return fmt::format("{:016x}", crc);
}

}  // namespace

std::string Crc(std::string_view bytes) { return fmt::format("{:016x}", Extend(0, bytes)); }

Result<std::string> CrcOfFile(const File& file, std::uint64_t from, std::uint64_t to) {
  std::vector<Result<std::string>> pieces((to - from + kPieceBytes - 1) / kPieceBytes);
  InParallel(pieces.size(), kReaders, [&](std::size_t piece) {
    const std::uint64_t start = from + piece * kPieceBytes;
    pieces[piece] = CrcOfPiece(file, start, std::min(to, start + kPieceBytes));
  });
  std::string joined;
  for (const Result<std::string>& piece : pieces) {
    joined += UNIDLE_TRY(piece);
  }
  return Crc(joined);
}

}  // namespace unidle
