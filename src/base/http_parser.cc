// Beast 1.81 asserts, wrongly, that the end of an empty chunked body is not split. A client could end the process so.
#define BOOST_DISABLE_ASSERTS

#include "base/http_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>
#include <utility>

#include "base/text.h"

namespace unidle {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using Text = boost::beast::string_view;

std::string_view View(Text text) { return {text.data(), text.size()}; }

}  // namespace

struct HttpParser::Parts final : http::basic_parser<true> {
  explicit Parts(const HttpLimits& given) : limits(given) {
    // The limits are kept here: Beast's count starts afresh with each piece that it is given.
    header_limit(std::numeric_limits<std::uint32_t>::max());
    body_limit(std::numeric_limits<std::uint64_t>::max());
  }

  void on_request_impl(http::verb verb, Text method, Text target, int version, error_code& /*error*/) override {
    is_head = verb == http::verb::head;
    is_old = version < 11;
    request.method = is_head ? "GET" : View(method);
    const auto [path, query] = Cut(View(target), '?');
    request.path = path;
    request.query = query;
  }

  void on_field_impl(http::field /*field*/, Text name, Text value, error_code& /*error*/) override {
    if (has_headers) {
      return;  // A trailer, which comes too late to have been judged.
    }
    ++header_count;
    const auto [entry, is_new] = request.headers.try_emplace(Lower(View(name)));
    entry->second.append(is_new ? "" : ", ").append(View(value));
  }

  std::size_t on_body_impl(Text bytes, error_code& /*error*/) override {
    request.body.append(View(bytes));
    return bytes.size();
  }

  void on_chunk_header_impl(std::uint64_t size, Text /*extensions*/, error_code& error) override {
    if (size > limits.body_bytes - request.body.size()) {
      error = http::error::body_limit;
    }
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*left*/, Text bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int /*code*/, Text /*reason*/, int /*version*/, error_code& /*error*/) override {}
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  Progress Fail(int status, std::string cause) {
    fault = {.status = status, .cause = std::move(cause)};
    return Progress::kFault;
  }
  Progress FailOnHeaders() { return Fail(431, "the headers are too long, or too many"); }
  Progress FailOnBody() { return Fail(413, fmt::format("a body may have at most {} bytes", limits.body_bytes)); }

  Progress ReadHeaders(std::string& bytes) {
    error_code error;
    const std::size_t room = limits.header_bytes - header_bytes;
    const bool is_full = bytes.size() >= room;
    const std::size_t used = put(boost::asio::const_buffer(bytes.data(), std::min(bytes.size(), room)), error);
    bytes.erase(0, used);
    header_bytes += used;
    if (header_count > limits.header_count || (error == http::error::need_more && is_full)) {
      return FailOnHeaders();
    }
    if (error == http::error::need_more) {
      return Progress::kNeedsMore;
    }
    if (error) {
      return Fail(400, "this is not an HTTP request");
    }
    has_headers = true;
    if (content_length().value_or(0) > limits.body_bytes) {
      return FailOnBody();
    }
    // Beast would read any other coding as no body, and the body as the next request.
    if (request.headers.contains("transfer-encoding") &&
        (is_old || !chunked() || !EqualsIgnoringCase(request.Header("transfer-encoding"), "chunked"))) {
      return Fail(400, "the only Transfer-Encoding that is read is chunked");
    }
    return Progress::kHeaders;
  }

  Progress ReadBody(std::string& bytes) {
    error_code error;
    std::size_t used = 0;
    while (!is_done() && !error && used < bytes.size()) {
      used += put(boost::asio::const_buffer(bytes.data() + used, bytes.size() - used), error);
    }
    bytes.erase(0, used);
    if (error == http::error::body_limit) {
      return FailOnBody();
    }
    if (error && error != http::error::need_more) {
      return Fail(400, "the body's chunks are damaged");
    }
    if (is_done()) {
      return Progress::kWhole;
    }
    // What is left is a chunk's size line or the trailers, unfinished.
    return bytes.size() > limits.header_bytes ? FailOnHeaders() : Progress::kNeedsMore;
  }

  HttpLimits limits;
  IncomingRequest request;
  Fault fault;
  std::size_t header_bytes = 0;
  std::size_t header_count = 0;
  bool has_headers = false;
  bool is_head = false;
  bool is_old = false;  // HTTP/1.0.
};

HttpParser::HttpParser(const HttpLimits& limits) : parts_(std::make_unique<Parts>(limits)) {}
HttpParser::~HttpParser() = default;

HttpParser::Progress HttpParser::Read(std::string& bytes) {
  return parts_->has_headers ? parts_->ReadBody(bytes) : parts_->ReadHeaders(bytes);
}

IncomingRequest& HttpParser::request() { return parts_->request; }
const HttpParser::Fault& HttpParser::fault() const { return parts_->fault; }
bool HttpParser::is_head() const { return parts_->is_head; }
bool HttpParser::is_whole() const { return parts_->is_done(); }
bool HttpParser::keeps_alive() const { return !parts_->is_old && parts_->keep_alive(); }

bool HttpParser::expects_continue() const {
  return !parts_->is_old && !is_whole() && EqualsIgnoringCase(parts_->request.Header("expect"), "100-continue");
}

std::string_view ReasonPhrase(int status) {
  return View(http::obsolete_reason(http::int_to_status(static_cast<unsigned>(status))));
}

}  // namespace unidle
