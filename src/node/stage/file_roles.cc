#include "node/stage/file_roles.h"

#include "base/json.h"
#include "base/text.h"

namespace unidle::node::stage {
namespace {

bool IsWordLetter(char c) { return IsLetter(c) || IsDigit(c); }

bool HasWord(std::string_view text, std::string_view word) {
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !IsWordLetter(text[at - 1])) && (end == text.size() || !IsWordLetter(text[end]))) {
      return true;
    }
  }
  return false;
}

bool HasAnyWord(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return HasWord(text, word); });
}

bool EndsWithAny(std::string_view text, Words endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return text.ends_with(ending); });
}

bool EndsAsTemporary(std::string_view name) { return EndsWithAny(name, {".tmp", ".part", ".partial", ".incomplete"}); }

std::string BytesAt(const File& file, std::int64_t offset, std::int64_t length) {
  std::string bytes(static_cast<std::size_t>(length), '\0');
  return file.ReadAt(static_cast<std::uint64_t>(offset), bytes) ? bytes : "";
}

// The archive's last record is 22 bytes and a comment of up to 64 KiB.
Wholeness OfZip(const File& file, std::int64_t size) {
  const std::int64_t length = std::min<std::int64_t>(size, 22 + 65535);
  const std::string tail = BytesAt(file, size - length, length);
  if (tail.empty()) {
    return Wholeness::kUnknown;
  }
  const std::size_t last = tail.rfind("PK\5\6");
  if (last != std::string::npos && tail.size() - last >= 22) {
    return tail.size() - last == 22 ? Wholeness::kWhole : Wholeness::kUnknown;
  }
  return Wholeness::kCutShort;
}

// Eight bytes give the length of a JSON header, which gives where each tensor ends.
Wholeness OfSafetensors(const File& file, std::int64_t size, std::string_view head) {
  constexpr std::uint64_t kMostHeaderBytes = 100'000'000;
  std::uint64_t stated = 0;
  for (std::size_t i = 0; i < 8; ++i) {
    stated |= std::uint64_t{static_cast<unsigned char>(head[i])} << (8 * i);
  }
  if (stated > kMostHeaderBytes || head[8] != '{') {
    return Wholeness::kUnknown;
  }
  const auto length = static_cast<std::int64_t>(stated);
  if (8 + length > size) {
    return Wholeness::kCutShort;
  }
  JsonParser parser;
  const Result<Json> header = parser.Parse(BytesAt(file, 8, length));
  if (!header) {
    return Wholeness::kUnknown;
  }
  double end = 0;
  for (const auto& [name, tensor] : header->Members()) {
    end = std::max(end, tensor["data_offsets"].At(1).Number().value_or(0));
  }
  return end > static_cast<double>(size - 8 - length) ? Wholeness::kCutShort : Wholeness::kWhole;
}

}  // namespace

Role RoleOf(const Entry& entry) {
  const std::string path = Lower(entry.path);
  const std::vector<std::string_view> names = Split(path, '/');
  if (std::ranges::any_of(names, [](std::string_view name) {
        return EndsAsTemporary(name) || name.contains(".orbax-checkpoint-tmp");
      })) {
    return Role::kTemporary;
  }
  if (std::ranges::any_of(names, [](std::string_view name) {
        return HasAnyWord(name, {"tmp", "temp", "temporary"}) || name.starts_with("tmp") || name.starts_with(".tmp") ||
               name.ends_with('~');
      })) {
    return Role::kMaybeTemporary;
  }
  const std::string_view name = names.back();
  if (entry.kind == Kind::kLink ||
      (entry.size <= kSmallBytes && (name == "checkpoint" || HasAnyWord(name, {"latest", "last"})))) {
    return Role::kPointer;
  }
  if (EndsWithAny(name, {".metadata", ".index.json"}) || HasAnyWord(name, {"manifest"}) ||
      (entry.size <= kSmallBytes && HasAnyWord(name, {"success", "done", "complete", "completed", "commit"}))) {
    return Role::kMarker;
  }
  const bool is_log = EndsWithAny(name, {".log", ".out", ".err", ".txt", ".csv", ".jsonl", ".wandb", ".lock"}) ||
                      HasAnyWord(name, {"tfevents", "log"});
  return is_log ? Role::kLog : Role::kData;
}

std::string EndingOf(const std::string& path) {
  std::string name = Lower(path.substr(path.rfind('/') + 1));
  name.resize(EndsAsTemporary(name) ? name.rfind('.') : name.size());
  const std::size_t dot = name.rfind('.');
  const std::string_view rest = dot == std::string::npos ? "" : std::string_view(name).substr(dot + 1);
  return {rest.begin(), std::ranges::find_if_not(rest, IsLetter)};
}

bool Mentions(std::string_view text, const std::string& path) {
  const std::string_view last = Trim(text).substr(Trim(text).rfind('/') + 1);
  return !last.empty() && std::ranges::any_of(Split(path, '/'), [&](std::string_view name) {
    // "step_500" names step_500.tmp too, and "500" names iter_0000500.
    const std::size_t digits = name.find_last_not_of("0123456789") + 1;
    return name == last || HasWord(name, last) ||
           (HasWord(text, name) && name.find_first_of("0123456789.") != std::string_view::npos) ||
           (AllDigits(last) && ParseInteger(name.substr(digits)) == ParseInteger(last));
  });
}

Wholeness WholenessOf(const File& file, const Entry& entry) {
  const std::string head = BytesAt(file, 0, 9);
  if (head.starts_with("PK\3\4")) {
    return OfZip(file, entry.size);
  }
  return !head.empty() && entry.path.ends_with(".safetensors") ? OfSafetensors(file, entry.size, head)
                                                               : Wholeness::kUnknown;
}

}  // namespace unidle::node::stage
