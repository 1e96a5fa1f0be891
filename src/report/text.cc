#include "report/text.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"

namespace unidle::text {

std::string Fit(std::string_view text) { return Shorten(ForTerminal(text), kColumns); }

std::string Padded(std::string_view text, std::size_t width) {
  std::string cell = Shorten(ForTerminal(text), width);
  return cell.append(width - CountCharacters(cell), ' ');
}

void Wrap(std::string_view text, std::string line, std::size_t indent, Lines& lines) {
  const std::string safe = ForTerminal(text);
  bool fresh = true;
  for (const std::string_view word : SplitWords(safe)) {
    if (!fresh && CountCharacters(line) + CountCharacters(word) >= kColumns) {
      lines.push_back(std::exchange(line, std::string(indent, ' ')));
      fresh = true;
    }
    line.append(std::exchange(fresh, false) ? "" : " ").append(word);
  }
  lines.push_back(std::move(line));
}

std::string Paint(bool colour, std::string_view code, const std::string& text) {
  return colour ? fmt::format("\033[{}m{}\033[0m", code, text) : text;
}

Lines Table(const std::vector<Lines>& rows) {
  std::vector<std::size_t> widths;
  for (const Lines& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], CountCharacters(ForTerminal(row[i])));
    }
  }
  Lines lines;
  for (const Lines& row : rows) {
    std::string& line = lines.emplace_back(row.empty() ? "" : Padded(row[0], widths[0]));
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::string cell = ForTerminal(row[i]);
      line.append(2 + widths[i] - CountCharacters(cell), ' ').append(cell);
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

}  // namespace unidle::text
