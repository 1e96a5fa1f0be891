#include "report/page.h"

#include <fmt/core.h>

#include <cctype>

#include "base/escape.h"
#include "report/assets.h"

namespace unidle::page {

std::string Section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("<section><h2>{}</h2>\n{}</section>\n", title, body);
}

std::string Figure(std::string_view title, std::string_view note, const std::string& chart) {
  return chart.empty() ? ""
                       : fmt::format("<figure><figcaption><b>{}</b> {}</figcaption>{}</figure>\n", title, note, chart);
}

std::string List(const std::vector<std::string>& texts) {
  std::string html;
  for (const std::string& item : texts) {
    html += "<li>" + ForHtml(item) + "</li>";
  }
  return html.empty() ? "" : "<ul>" + html + "</ul>";
}

std::string Key(std::string_view style, std::string_view label) {
  return fmt::format(R"(<span class="key"><i class="{}"></i>{}</span> )", style, label);
}

std::string Cell(std::optional<double> value, const std::string& markup) {
  return value ? fmt::format(R"(<td data-value="{:.6f}">{}</td>)", *value, markup)
               : R"(<td data-value="-1">&ndash;</td>)";
}

std::string Table(const std::vector<std::string_view>& headings, const std::string& rows) {
  if (rows.empty()) {
    return "";
  }
  std::string head;
  for (const std::string_view heading : headings) {
    const bool text = heading.starts_with('<');
    std::string title(heading.substr(text ? 1 : 0));
    if (!title.empty()) {
      title[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(title[0])));
    }
    head += fmt::format(R"(<th scope="col"{}><button type="button">{}</button></th>)", text ? R"( class="text")" : "",
                        title);
  }
  return fmt::format(R"(<div class="scroll"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)", head,
                     rows);
}

std::string Note(std::string_view text) { return R"(<p class="note">)" + ForHtml(text) + "</p>"; }

std::string TextCell(std::string_view text) { return R"(<td class="text">)" + ForHtml(text) + "</td>"; }

std::string Tile(std::string_view label, std::string_view value, std::string_view note) {
  return fmt::format(R"(<div class="tile"><span>{}</span><b>{}</b><span>{}</span></div>)", label, value, note);
}

std::string Document(const Heading& heading, const std::string& body) {
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,"><title>{6}: {0}</title><style>{1}</style></head>
<body><main><header><button type="button" id="theme" hidden>Light or dark</button>
<p class="note">{6} &middot; {0}{2}</p><h1>{3}</h1></header>
{4}<footer class="note">Made by unidle.</footer></main><script>{5}</script></body></html>
)",
                     ForHtml(heading.scope), assets::kReportCss,
                     heading.synthetic ? R"( <mark>Synthetic data</mark>)" : "", ForHtml(heading.headline), body,
                     assets::kReportJs, heading.kind);
}

}  // namespace unidle::page
