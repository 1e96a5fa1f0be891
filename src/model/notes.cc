#include "model/notes.h"

#include <algorithm>

#include "base/escape.h"

namespace unidle {

void Notes::Warn(std::string_view id, std::string_view message, std::string_view example) {
  constexpr std::size_t kExamples = 3;
  auto warning = std::ranges::find(warnings_, id, &Warning::id);
  if (warning == warnings_.end()) {
    warning = warnings_.insert(warning, {.id = std::string(id), .message = std::string(message)});
  }
  ++warning->count;
  std::vector<std::string>& examples = warning->examples;
  const auto place = std::ranges::lower_bound(examples, example);
  if (!example.empty() && (place == examples.end() ? examples.size() < kExamples : *place != example)) {
    examples.emplace(place, example);
    examples.resize(std::min(examples.size(), kExamples));
  }
}

void Notes::Skip(std::string_view cause, std::string_view file, std::int64_t line, std::string_view value) {
  auto skipped = std::ranges::find(skipped_, cause, &Skipped::cause);
  if (skipped == skipped_.end()) {
    skipped =
        skipped_.insert(skipped, {std::string(cause), 0, std::string(file), line, value.empty() ? "" : Quoted(value)});
  }
  ++skipped->count;
}

void Notes::Merge(const Warning& warning) {
  for (const std::string& example : warning.examples.empty() ? std::vector<std::string>(1) : warning.examples) {
    Warn(warning.id, warning.message, example);
  }
  std::ranges::find(warnings_, warning.id, &Warning::id)->count +=
      warning.count - std::max<std::int64_t>(1, std::ssize(warning.examples));
}

void Notes::Merge(const Skipped& more) {
  if (const auto skipped = std::ranges::find(skipped_, more.cause, &Skipped::cause); skipped != skipped_.end()) {
    skipped->count += more.count;
  } else {
    skipped_.push_back(more);
  }
}

void Notes::Merge(const Notes& other) {
  for (const Warning& warning : other.warnings_) {
    Merge(warning);
  }
  for (const Skipped& more : other.skipped_) {
    Merge(more);
  }
}

void Notes::Anonymize() {
  for (Warning& warning : warnings_) {
    warning.examples.clear();
  }
  for (Skipped& skipped : skipped_) {
    skipped.value.clear();
    skipped.file.erase(0, skipped.file.rfind('/') + 1);
  }
}

}  // namespace unidle
