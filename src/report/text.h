#pragma once

#include <string>
#include <string_view>
#include <vector>

// Laying text out for a terminal. Control characters in it are made harmless.
namespace unidle::text {

constexpr std::size_t kColumns = 80;

using Lines = std::vector<std::string>;

std::string Fit(std::string_view text);
std::string Padded(std::string_view text, std::size_t width);
// Adds the text to `line`, and goes on in lines that are indented by `indent`.
void Wrap(std::string_view text, std::string line, std::size_t indent, Lines& lines);
// `code` is an ANSI style, such as "1" for bold.
std::string Paint(bool colour, std::string_view code, const std::string& text);
// The first column is set to the left and the others to the right. Each is as wide as its widest cell.
Lines Table(const std::vector<Lines>& rows);

}  // namespace unidle::text
