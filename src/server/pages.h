#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/http_server.h"

namespace unidle::server {

HttpPage DataPage(std::string body, bool is_html = false);
HttpPage ErrorPage(int status, std::string_view message);
// `input_status` is for the asker's own faults. The server's go to the log, since they may name its files.
HttpPage ErrorPage(const Error& error, int input_status = 400);

}  // namespace unidle::server
