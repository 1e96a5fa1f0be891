#include "base/gzip_writer.h"

#include <zlib.h>

#include <array>
#include <memory>

#include "base/file.h"

namespace unidle {

Status WriteGzipFile(const std::filesystem::path& path, const std::function<std::string()>& next) {
  FileWriter writer = UNIDLE_TRY(FileWriter::Create(path));
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    return ExternalError("out of memory");
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> cleanup(&stream, deflateEnd);
  std::array<char, 65536> packed{};
  for (bool more = true; more;) {
    std::string block = next();
    more = !block.empty();
    stream.next_in = reinterpret_cast<Bytef*>(block.data());
    stream.avail_in = static_cast<uInt>(block.size());
    do {
      stream.next_out = reinterpret_cast<Bytef*>(packed.data());
      stream.avail_out = packed.size();
      deflate(&stream, more ? Z_NO_FLUSH : Z_FINISH);
      UNIDLE_TRY(writer.Write({packed.data(), packed.size() - stream.avail_out}));
    } while (stream.avail_out == 0);
  }
  return writer.Commit();
}

}  // namespace unidle
