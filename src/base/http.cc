#include "base/http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/curl_setup.h"
#include "base/input_limits.h"
#include "base/text.h"

namespace unidle {
namespace {

constexpr int kAttempts = 5;

std::size_t Receive(char* data, std::size_t /*size*/, std::size_t count, void* destination) {
  auto& reply = *static_cast<HttpReply*>(destination);
  reply.too_large = reply.body.size() + count > limits::kDocumentBytes;
  if (reply.too_large) {
    return 0;
  }
  reply.body.append(data, count);
  return count;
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
  ApplyHttpOptions(options_, curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, handle_->error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 15L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(options_.timeout.count()));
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
  UNIDLE_TRY(CheckHttpInput(url, options_));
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
