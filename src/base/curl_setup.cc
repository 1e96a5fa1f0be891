#include "base/curl_setup.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/file.h"
#include "base/system_files.h"

namespace unidle {
namespace {

void SetPem(CURL* curl, CURLoption option, std::string pem) {
  curl_blob blob{pem.data(), pem.size(), CURL_BLOB_COPY};
  if (!pem.empty()) {
    curl_easy_setopt(curl, option, &blob);
  }
}

// curl's own paths are those of the system that it was built for, and it fails where its file is not there.
void TrustThisMachine(CURL* curl, CURLoption file_option, CURLoption folder_option) {
  const std::string bundle = CaBundle();
  const std::string folder = Environment("SSL_CERT_DIR");
  curl_easy_setopt(curl, file_option, bundle.empty() ? nullptr : bundle.c_str());
  curl_easy_setopt(curl, folder_option, folder.empty() ? "/etc/ssl/certs" : folder.c_str());
}

}  // namespace

Status CheckHttpInput(const std::string& url, const HttpOptions& options) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return InputError(DisplayUrl(url) + ": the address must start with http:// or https://");
  }
  if (std::ranges::any_of(options.bearer_token, [](char c) { return c <= ' ' || c > '~'; })) {
    return InputError("the bearer token holds a space, a line break or a character outside ASCII");
  }
  return {};
}

void ApplyHttpOptions(const HttpOptions& options, CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "unidle");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, options.verify_server ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, options.verify_server ? 2L : 0L);
  if (!options.proxy_url.empty()) {
    curl_easy_setopt(curl, CURLOPT_PROXY, options.proxy_url.c_str());
  }
  if (!options.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, options.bearer_token.c_str());
  }
  TrustThisMachine(curl, CURLOPT_PROXY_CAINFO, CURLOPT_PROXY_CAPATH);
  if (options.ca_pem.empty()) {
    TrustThisMachine(curl, CURLOPT_CAINFO, CURLOPT_CAPATH);
  } else {
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  SetPem(curl, CURLOPT_CAINFO_BLOB, options.ca_pem);
  SetPem(curl, CURLOPT_SSLCERT_BLOB, options.client_certificate_pem);
  SetPem(curl, CURLOPT_SSLKEY_BLOB, options.client_key_pem);
}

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

}  // namespace unidle
