#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace unidle {

// Something that limits what the figures mean.
struct Warning {
  std::string id;
  std::string message;  // Names no user, account or job.
  std::int64_t count = 0;
  std::vector<std::string> examples;  // The first few in sorted order. These may name people.
};

// Records that could not be read for one cause, and where the first of them is.
struct Skipped {
  std::string cause;
  std::int64_t count = 0;
  std::string file;
  std::int64_t line = 0;
  std::string value;  // The field at fault, never the whole line, which may hold someone's command.
};

class Notes {
 public:
  // Warnings with one id are counted together and keep the first message.
  void Warn(std::string_view id, std::string_view message, std::string_view example = {});
  void Skip(std::string_view cause, std::string_view file, std::int64_t line, std::string_view value);
  void Merge(const Warning& warning);
  void Merge(const Skipped& more);
  void Merge(const Notes& other);
  // Drops the examples, values and folders, any of which may name someone.
  void Anonymize();

  [[nodiscard]] const std::vector<Warning>& warnings() const { return warnings_; }
  [[nodiscard]] const std::vector<Skipped>& skipped() const { return skipped_; }

 private:
  std::vector<Warning> warnings_;
  std::vector<Skipped> skipped_;
};

}  // namespace unidle
