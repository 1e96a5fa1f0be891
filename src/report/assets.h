#pragma once

#include <string_view>

// The files of web/, embedded at build time.
namespace unidle::assets {

extern const std::string_view kReportCss;
extern const std::string_view kReportJs;

}  // namespace unidle::assets
