#include "base/escape.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace unidle {
namespace {

unsigned Byte(char c) { return static_cast<unsigned char>(c); }
bool IsContinuation(char c) { return (Byte(c) & 0xC0U) == 0x80U; }

// The length of the well-formed sequence that starts the text, or 0.
std::size_t SequenceLength(std::string_view text) {
  const unsigned lead = Byte(text[0]);
  if (lead < 0x80) {
    return 1;
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return 0;
  }
  const std::size_t length = 2 + static_cast<std::size_t>(lead >= 0xE0) + static_cast<std::size_t>(lead >= 0xF0);
  if (text.size() < length || !std::ranges::all_of(text.substr(1, length - 1), IsContinuation)) {
    return 0;
  }
  const unsigned second = Byte(text[1]);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool out_of_range = (lead == 0xED && second > 0x9F) || (lead == 0xF4 && second > 0x8F);
  return overlong || out_of_range ? 0 : length;
}

bool IsControl(std::string_view character) {
  if (character.size() == 1) {
    return Byte(character[0]) < 0x20 || character[0] == 0x7F;
  }
  return character <= "\xC2\x9F" || (character >= "\xE2\x80\xA8" && character <= "\xE2\x80\xAE\xFF") ||
         (character >= "\xE2\x81\xA6" && character <= "\xE2\x81\xA9");
}

}  // namespace

void AppendUtf8(char32_t code_point, std::string& out) {
  if (code_point < 0x80) {
    out += static_cast<char>(code_point);
    return;
  }
  const unsigned tail = 1 + static_cast<unsigned>(code_point >= 0x800) + static_cast<unsigned>(code_point >= 0x10000);
  out += static_cast<char>((0xFF80U >> tail) | (code_point >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) {
    out += static_cast<char>(0x80U | ((code_point >> (6 * i)) & 0x3FU));
  }
}

std::string RepairUtf8(std::string_view text) {
  constexpr std::u16string_view kWindows1252 = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  std::string repaired;
  repaired.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = SequenceLength(text);
    if (length > 0) {
      repaired += text.substr(0, length);
    } else {
      const unsigned byte = Byte(text[0]);
      AppendUtf8(byte < 0xA0 ? kWindows1252[byte - 0x80] : byte, repaired);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return repaired;
}

std::size_t CountCharacters(std::string_view utf8) {
  return utf8.size() - static_cast<std::size_t>(std::ranges::count_if(utf8, IsContinuation));
}

std::string Shorten(std::string_view utf8, std::size_t characters) {
  if (CountCharacters(utf8) <= characters) {
    return std::string(utf8);
  }
  std::size_t end = 0;
  for (std::size_t kept = 0; kept + 3 < characters; ++kept) {
    for (++end; end < utf8.size() && IsContinuation(utf8[end]);) {
      ++end;
    }
  }
  return std::string(utf8.substr(0, end)) + "...";
}

std::string ForTerminal(std::string_view text) {
  const std::string repaired = RepairUtf8(text);
  std::string safe;
  for (std::string_view rest = repaired; !rest.empty();) {
    const std::string_view character = rest.substr(0, SequenceLength(rest));
    safe += IsControl(character) ? "?" : character;
    rest.remove_prefix(character.size());
  }
  return safe;
}

std::string Quoted(std::string_view text) { return "'" + Shorten(ForTerminal(text.substr(0, 400)), 60) + "'"; }

std::string ForHtml(std::string_view text) {
  std::string safe;
  for (const char c : RepairUtf8(text)) {
    if (std::string_view("<>&\"'").contains(c)) {
      safe += fmt::format("&#{};", Byte(c));
    } else {
      safe += Byte(c) < 0x20 && c != '\n' ? ' ' : c;
    }
  }
  return safe;
}

std::string ForShell(std::string_view text) {
  const auto plain = [](char c) { return IsLetter(c) || IsDigit(c) || std::string_view("_-+=.,:/@%").contains(c); };
  if (!text.empty() && std::ranges::all_of(text, plain)) {
    return std::string(text);
  }
  std::string word = "'";
  for (const char c : ForTerminal(text)) {
    word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  }
  return word + "'";
}

std::string ForBash(std::string_view text) {
  if (ForTerminal(text) == text && RepairUtf8(text) == text) {
    // Unquoted, a first word such as A=1 would be an assignment.
    return text.contains('=') && !text.starts_with('-') && ForShell(text) == text ? fmt::format("'{}'", text)
                                                                                  : ForShell(text);
  }
  std::string word = "$'";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '\'' && c != '\\';
    word += plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return word + "'";
}

std::string ForYaml(std::string_view text) {
  std::string quoted = "\"";
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    const int more = lead < 0x80 ? 0 : std::countl_one(lead) - 1;
    std::uint32_t code = more == 0 ? lead : lead & (0x3FU >> static_cast<unsigned>(more));
    for (int i = 0; i < more && at < text.size(); ++i) {
      code = (code << 6U) | (static_cast<unsigned char>(text[at++]) & 0x3FU);
    }
    if (code < ' ' || code > '~') {
      quoted += code > 0xFFFF ? fmt::format("\\U{:08x}", code) : fmt::format("\\u{:04x}", code);
    } else {
      quoted.append(code == '"' || code == '\\' ? "\\" : "") += static_cast<char>(code);
    }
  }
  return quoted + "\"";
}

std::string ForCsv(std::string_view text) {
  std::string cell = ForTerminal(text);
  const std::string_view visible = Trim(cell);
  if (!visible.empty() && std::string_view("=+-@").contains(visible[0])) {
    cell.insert(0, "'");
  }
  if (cell.find_first_of(",;\"") == std::string::npos) {
    return cell;
  }
  std::string quoted = "\"";
  for (const char c : cell) {
    quoted.append(c == '"' ? 2 : 1, c);
  }
  return quoted + "\"";
}

std::string ForUrl(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool plain = IsLetter(c) || IsDigit(c) || std::string_view("-._~").contains(c);
    safe += plain ? std::string(1, c) : fmt::format("%{:02X}", Byte(c));
  }
  return safe;
}

std::string ForJson(std::string_view text) {
  std::string safe = "\"";
  for (const char c : RepairUtf8(text)) {
    if (c == '"' || c == '\\' || Byte(c) < 0x20) {
      safe += fmt::format("\\u{:04x}", Byte(c));
    } else {
      safe += c;
    }
  }
  return safe + "\"";
}

std::string ForLabel(std::string_view text) {
  std::string safe = "\"";
  for (const char c : ForTerminal(text)) {
    safe += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  }
  return safe + "\"";
}

}  // namespace unidle
