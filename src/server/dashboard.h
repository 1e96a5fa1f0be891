#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/http_server.h"

namespace unidle::server {

// The dashboard's page, scripts and styles, with their own Content-Security-Policy. They hold no data, and need no
// token.
std::optional<HttpPage> DashboardFile(std::string_view path);

// The name and content of each file of web/dashboard/, embedded at build time.
std::vector<std::pair<std::string_view, std::string_view>> DashboardSources();

}  // namespace unidle::server
