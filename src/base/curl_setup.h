#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>

#include "base/error.h"
#include "base/http.h"

// What HttpClient and HttpLoop share. The curl_*.h headers are for their source files alone.
namespace unidle {

using StringList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

Status CheckHttpInput(const std::string& url, const HttpOptions& options);
// Sets TLS, proxy and token on a new handle. The timeout and the server name are left to the caller.
void ApplyHttpOptions(const HttpOptions& options, CURL* curl);
// Points the URL at `server_name`, which TLS then verifies, while still connecting to the original host.
std::string RenameHost(const std::string& url, const std::string& server_name, StringList& connect_to);

}  // namespace unidle
