#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/http.h"

namespace unidle {

// One request with no body, to a service on this machine or its link: no proxy, no second try, and a connection that is
// closed on return. Only the first 64 KiB of the reply are kept.
Result<HttpReply> Probe(const char* method, const std::string& url, const std::vector<std::string>& headers,
                        Duration timeout);

}  // namespace unidle
