#include "server/dashboard.h"

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "report/assets.h"

namespace unidle::server {
namespace {

// The reports' bars have their widths in style attributes.
constexpr std::string_view kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

std::string ContentType(std::string_view name) {
  const std::map<std::string_view, std::string> types = {
      {".css", "text/css"}, {".html", "text/html"}, {".js", "text/javascript"}, {".svg", "image/svg+xml"}};
  const auto found = types.find(name.substr(name.rfind('.')));
  return (found == types.end() ? "text/plain" : found->second) + "; charset=utf-8";
}

std::map<std::string, HttpPage, std::less<>> Pages() {
  auto sources = DashboardSources();
  sources.emplace_back("report.css", assets::kReportCss);
  sources.emplace_back("report.js", assets::kReportJs);
  std::map<std::string, HttpPage, std::less<>> pages;
  for (const auto& [name, content] : sources) {
    pages[name == "index.html" ? "/" : "/assets/" + std::string(name)] = {
        .content_type = ContentType(name),
        .shared_body = std::make_shared<const std::string>(content),
        .headers = {{"Content-Security-Policy", std::string(kPolicy)},
                    {"X-Content-Type-Options", "nosniff"},
                    {"Referrer-Policy", "same-origin"},
                    {"Cache-Control", "no-cache"}}};
  }
  return pages;
}

}  // namespace

std::optional<HttpPage> DashboardFile(std::string_view path) {
  static const auto pages = Pages();
  const auto found = pages.find(path);
  return found == pages.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace unidle::server
