#include "base/http_probe.h"

#include <algorithm>

#include "base/curl_setup.h"

namespace unidle {
namespace {

constexpr std::size_t kKeptBytes = 65536;

std::size_t KeepStart(char* data, std::size_t /*size*/, std::size_t count, void* destination) {
  auto& body = *static_cast<std::string*>(destination);
  body.append(data, std::min(count, kKeptBytes - body.size()));
  return count;
}

}  // namespace

Result<HttpReply> Probe(const char* method, const std::string& url, const std::vector<std::string>& headers,
                        Duration timeout) {
  UNIDLE_TRY(CheckHttpInput(url, {}));
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  StringList list(nullptr, curl_slist_free_all);
  for (const std::string& header : headers) {
    list.reset(curl_slist_append(list.release(), header.c_str()));
  }
  HttpReply reply;
  CURL* curl = handle.get();
  ApplyHttpOptions({}, curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list.get());
  curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(timeout.count()));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, KeepStart);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    return ExternalError(DisplayUrl(url) + ": " + curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  reply.status = static_cast<int>(status);
  return reply;
}

}  // namespace unidle
