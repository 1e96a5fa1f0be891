#include "server/pages.h"

#include <memory>
#include <utility>

#include "base/service.h"
#include "report/json_values.h"

namespace unidle::server {

HttpPage DataPage(std::string body, bool is_html) {
  return {
      .content_type = is_html ? "text/html; charset=utf-8" : "application/json",
      .shared_body = std::make_shared<const std::string>(std::move(body)),
      .headers = {{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}, {"X-Frame-Options", "DENY"}}};
}

HttpPage ErrorPage(int status, std::string_view message) {
  HttpPage page = DataPage(json::Dump({{"schema", 1}, {"error", {{"status", status}, {"message", message}}}}));
  page.status = status;
  if (status == 401) {
    page.headers.emplace_back("WWW-Authenticate", "Bearer");
  } else if (status == 503) {
    page.headers.emplace_back("Retry-After", "5");
  }
  return page;
}

HttpPage ErrorPage(const Error& error, int input_status) {
  if (error.kind == ErrorKind::kExternal) {
    Log("A request failed: " + error.message);
    return ErrorPage(500, "the server could not answer; its log says why");
  }
  return ErrorPage(error.kind == ErrorKind::kUnusable ? 404 : input_status, error.message);
}

}  // namespace unidle::server
