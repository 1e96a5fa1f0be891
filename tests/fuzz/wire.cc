// Bytes as they arrive, in pieces of any size, compressed or in another encoding.

#include <zlib.h>

#include <algorithm>

#include "base/csv.h"
#include "base/http_parser.h"
#include "base/json_stream.h"
#include "base/json_taming.h"
#include "case.h"
#include "server/access.h"
#include "server/query.h"

namespace unidle::fuzz {
namespace {

using Progress = HttpParser::Progress;

// Nothing unless a whole request was read.
std::optional<IncomingRequest> Receive(std::string_view bytes, std::size_t piece) {
  HttpParser parser({.body_bytes = 4096});
  std::string held;
  Progress progress = Progress::kNeedsMore;
  while (progress == Progress::kHeaders || (progress == Progress::kNeedsMore && !bytes.empty())) {
    if (progress == Progress::kNeedsMore) {
      held += bytes.substr(0, piece);
      bytes.remove_prefix(std::min(piece, bytes.size()));
    }
    progress = parser.Read(held);
  }
  return progress == Progress::kWhole ? std::optional(parser.request()) : std::nullopt;
}

std::optional<std::string> Decode(std::string bytes, std::size_t piece) {
  Result<ByteSource> source = Decoded([whole = MemorySource(std::move(bytes)), piece](std::span<char> into) mutable {
    return whole(into.first(std::min(piece, into.size())));
  });
  std::string text;
  for (std::string block(4096, '\0'); source;) {
    const Result<std::size_t> count = (*source)(block);
    if (count.value_or(0) == 0) {
      return count ? std::optional(text) : std::nullopt;
    }
    text.append(block, 0, *count);
  }
  return std::nullopt;
}

std::string Gzip(std::string bytes) {
  z_stream stream{};
  Require(deflateInit2(&stream, 1, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY) == Z_OK, "zlib starts");
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

void Split(const std::string& bytes) {
  if (Result<Input> input = Input::FromBytes(bytes, "table")) {
    std::vector<std::string> cells;
    while (const std::optional<std::string_view> line = input->NextLine()) {
      static_cast<void>(SplitRecord(*line, ',', *input, cells));
    }
  }
  JsonParser parser;
  const bool is_json = parser.Parse(bytes).has_value();
  const bool is_tamed = ParseTamed(parser, bytes).has_value();
  Require(is_tamed || !is_json, "taming harms no JSON");
  if (Result<Input> input = Input::FromBytes(bytes, "json")) {
    static_cast<void>(SplitJson(*input, {"items", "data"}, [&](const JsonPiece& piece) {
      Require(!is_json || parser.Parse(piece.text), "the pieces of JSON are JSON");
      return Status();
    }));
  }
}

}  // namespace

bool ReadHttp(const Case& input) {
  const std::string bytes = input.Content(0);
  const std::optional<IncomingRequest> request = Receive(bytes, SIZE_MAX);
  const std::optional<IncomingRequest> dripped = Receive(bytes, 3);
  if (!request || !dripped) {
    return false;
  }
  Require(request->path == dripped->path && request->headers == dripped->headers && request->body == dripped->body,
          "a request is the same in any pieces");
  static const server::Access kAccess = server::Access::Load("", {"gpus.example"}).value();
  if (const Result<server::Query> query = server::Query::Parse(request->query, {"account", "by", "limit"})) {
    static_cast<void>(query->Choice("by", {"user", "node"}));
    Require(query->Count("limit", 1, 100).value_or(0) <= 100, "a count keeps its bound");
    static_cast<void>(query->Key());
  }
  return !kAccess.ForeignCause(*request) && kAccess.GrantOf(*request) != nullptr;
}

bool ReadBytes(const Case& input) {
  const std::string bytes = input.Content(0);
  const std::optional<std::string> text = Decode(bytes, SIZE_MAX);
  Require(Decode(bytes, 7) == text, "a file is the same in any pieces");
  if (!bytes.starts_with("\x1f\x8b")) {
    Require(Decode(Gzip(bytes), 61) == text, "a file is the same when gzipped");
  }
  Split(bytes);
  return text.has_value();
}

}  // namespace unidle::fuzz
