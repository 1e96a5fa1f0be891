#include "base/time_zone.h"

// Unlike the date library, Abseil reads $TZDIR, and the rule that in a "slim" file holds all of today's clock changes.
#include <absl/time/time.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/escape.h"
#include "base/file.h"

namespace unidle {
namespace {

namespace fs = std::filesystem;
using std::chrono::seconds;

std::int64_t WholeSeconds(Time time) { return std::chrono::floor<seconds>(time).time_since_epoch().count(); }

Time ClockOf(absl::CivilSecond civil) { return Time{seconds{civil - absl::CivilSecond()}}; }

Result<absl::TimeZone> ReadFile(const fs::path& path) {
  absl::TimeZone zone;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || !absl::LoadTimeZone(fs::absolute(path, ignored).string(), &zone)) {
    return InputError(path.string() + ": this is not a whole time zone file");
  }
  return zone;
}

Result<absl::TimeZone> ReadNamed(const std::string& name) {
  if (name == "UTC" || name == "Etc/UTC") {
    return absl::UTCTimeZone();
  }
  const std::string folder = ZoneFolder();
  const std::string path = folder + "/" + name;
  std::error_code ignored;
  if (!name.contains("..") && fs::is_regular_file(path, ignored)) {
    return ReadFile(path);
  }
  if (!fs::is_directory(folder, ignored)) {
    return InputError(fmt::format("unknown time zone {}, as there is no {}; install tzdata, or set TZDIR to a copy",
                                  Quoted(name), folder));
  }
  return InputError("unknown time zone " + Quoted(name) + "; use a name such as Europe/Oslo, UTC or local");
}

Result<absl::TimeZone> ReadLocal() {
  const char* variable = std::getenv("TZ");
  if (variable == nullptr) {
    std::error_code ignored;
    return fs::exists("/etc/localtime", ignored) ? ReadFile("/etc/localtime") : absl::UTCTimeZone();
  }
  const std::string name = variable + (variable[0] == ':' ? 1 : 0);
  // A rule such as JST-9 is understood where it is the machine's own, which ends its file.
  const std::string own = ReadWholeFile("/etc/localtime", std::size_t{1} << 20U).value_or("");
  if (!name.empty() && own.ends_with("\n" + name + "\n")) {
    return ReadFile("/etc/localtime");
  }
  const Result<absl::TimeZone> zone =
      name.starts_with('/') ? ReadFile(name) : ReadNamed(name.empty() || name == "UTC0" ? "UTC" : name);
  return zone ? zone : InputError("TZ: " + zone.error().message);
}

}  // namespace

struct TimeZone::Rules {
  absl::TimeZone zone;
};

std::string ZoneFolder() {
  const std::string chosen = Environment("TZDIR");
  return chosen.empty() ? "/usr/share/zoneinfo" : chosen;
}

Result<const TimeZone*> TimeZone::Find(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, TimeZone> found;
  const std::scoped_lock lock(mutex);
  if (!found.contains(name)) {
    const absl::TimeZone zone = UNIDLE_TRY(name == "local" ? ReadLocal() : ReadNamed(name));
    found[name].rules_ = std::make_shared<const Rules>(Rules{zone});
  }
  return &found[name];
}

TimeZone::Offset TimeZone::OffsetOf(Time clock) const {
  const absl::TimeZone& zone = rules_->zone;
  const absl::Time moment = zone.At(absl::CivilSecond() + WholeSeconds(clock)).pre;
  Offset offset{.ahead = seconds{WholeSeconds(clock) - absl::ToUnixSeconds(moment)}, .clock = kAlways};
  absl::TimeZone::CivilTransition change;
  if (zone.PrevTransition(moment + absl::Seconds(1), &change)) {
    offset.clock.from = ClockOf(change.to);
  }
  if (zone.NextTransition(moment, &change)) {
    offset.clock.to = ClockOf(change.from);
  }
  // A skipped time lies between no two changes.
  return offset.clock.Contains(clock) ? offset : Offset{.ahead = offset.ahead, .clock = {clock, clock}};
}

Time TimeZone::LaterReading(Time time) const {
  const absl::Time moment = absl::FromUnixSeconds(WholeSeconds(time));
  return time + absl::ToChronoSeconds(rules_->zone.At(rules_->zone.At(moment).cs).post - moment);
}

}  // namespace unidle
