#include "base/http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/input_limits.h"
#include "base/text.h"

namespace unidle {
namespace {

constexpr int kAttempts = 5;

using StringList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

std::size_t Receive(char* data, std::size_t /*size*/, std::size_t count, void* destination) {
  auto& reply = *static_cast<HttpReply*>(destination);
  reply.too_large = reply.body.size() + count > limits::kDocumentBytes;
  if (reply.too_large) {
    return 0;
  }
  reply.body.append(data, count);
  return count;
}

void SetPem(CURL* curl, CURLoption option, std::string& pem) {
  curl_blob blob{pem.data(), pem.size(), CURL_BLOB_COPY};
  if (!pem.empty()) {
    curl_easy_setopt(curl, option, &blob);
  }
}

// Points the URL at `server_name`, which TLS then verifies, while still connecting to the original host.
std::string RenameHost(const std::string& url, const std::string& server_name, StringList& connect_to) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, 0);
    std::string copy = text == nullptr ? "" : text;
    curl_free(text);
    return copy;
  };
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  connect_to.reset(curl_slist_append(nullptr, fmt::format("::{}:", part(CURLUPART_HOST)).c_str()));
  curl_url_set(parsed.get(), CURLUPART_HOST, server_name.c_str(), 0);
  return part(CURLUPART_URL);
}

bool WorthRetrying(CURLcode code, long status) {
  if (code == CURLE_OK) {
    return status == 429 || status == 502 || status == 503 || status == 504;
  }
  return code == CURLE_COULDNT_CONNECT || code == CURLE_GOT_NOTHING || code == CURLE_PARTIAL_FILE ||
         code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR || code == CURLE_HTTP2_STREAM;
}

}  // namespace

struct HttpClient::Handle {
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
  StringList connect_to{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error{};
};

HttpClient::HttpClient(HttpOptions options) : options_(std::move(options)), handle_(std::make_unique<Handle>()) {
  CURL* curl = handle_->curl.get();
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, handle_->error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "unidle");
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 15L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(options_.timeout.count()));
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, options_.verify_server ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, options_.verify_server ? 2L : 0L);
  if (!options_.proxy_url.empty()) {
    curl_easy_setopt(curl, CURLOPT_PROXY, options_.proxy_url.c_str());
  }
  if (!options_.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, options_.bearer_token.c_str());
  }
  if (!options_.ca_pem.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  SetPem(curl, CURLOPT_CAINFO_BLOB, options_.ca_pem);
  SetPem(curl, CURLOPT_SSLCERT_BLOB, options_.client_certificate_pem);
  SetPem(curl, CURLOPT_SSLKEY_BLOB, options_.client_key_pem);
}

HttpClient::~HttpClient() = default;

Result<HttpReply> HttpClient::Get(const std::string& url) { return Perform(url, kAttempts); }

Result<HttpReply> HttpClient::Send(const char* method, const std::string& url, const std::string& body) {
  CURL* curl = handle_->curl.get();
  const StringList headers(curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
  Result<HttpReply> reply = Perform(url, 1);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, nullptr);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, nullptr);
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  return reply;
}

Result<HttpReply> HttpClient::Perform(const std::string& url, int attempts) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return InputError(DisplayUrl(url) + ": the address must start with http:// or https://");
  }
  if (std::ranges::any_of(options_.bearer_token, [](char c) { return c <= ' ' || c > '~'; })) {
    return InputError("the bearer token holds a space, a line break or a character outside ASCII");
  }
  CURL* curl = handle_->curl.get();
  const std::string target =
      options_.server_name.empty() ? url : RenameHost(url, options_.server_name, handle_->connect_to);
  curl_easy_setopt(curl, CURLOPT_CONNECT_TO, handle_->connect_to.get());
  curl_easy_setopt(curl, CURLOPT_URL, target.c_str());
  Duration pause{200};
  for (int attempt = 1;; ++attempt, pause *= 2) {
    HttpReply reply;
    handle_->error[0] = '\0';
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
    const CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    reply.status = static_cast<int>(status);
    const char* location = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
    reply.location = location == nullptr ? "" : location;
    if (attempt == attempts || !WorthRetrying(code, status)) {
      if (code == CURLE_OK || reply.too_large) {
        return reply;
      }
      return ExternalError(fmt::format("{}: {}", DisplayUrl(url),
                                       handle_->error[0] != '\0' ? handle_->error.data() : curl_easy_strerror(code)));
    }
    curl_off_t asked_s = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &asked_s);
    std::this_thread::sleep_for(std::max<Duration>(pause, std::chrono::seconds{std::min<curl_off_t>(asked_s, 30)}));
  }
}

std::string DisplayUrl(const std::string& url) {
  std::string shown(Cut(url, '?').first);
  const std::size_t host = shown.contains("://") ? shown.find("://") + 3 : 0;
  const std::size_t at = shown.rfind('@');
  if (at != std::string::npos && at >= host) {
    shown.erase(host, at + 1 - host);
  }
  return shown;
}

}  // namespace unidle
