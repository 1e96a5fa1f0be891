#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "base/time.h"

namespace unidle {

// $TZDIR, or else where Linux keeps its zones.
std::string ZoneFolder();

// A zone of the machine that we run on, found as its C library would find it.
class TimeZone {
 public:
  struct Offset {
    Duration ahead;  // Of UTC.
    Span clock;      // The clock times between the changes on either side.
  };

  // By a name such as Europe/Oslo. UTC needs no file, and "local" is $TZ, or else /etc/localtime.
  // The zone lives as long as the program.
  static Result<const TimeZone*> Find(const std::string& name);

  // Of a clock time that is repeated or skipped, it is the offset before the change.
  [[nodiscard]] Offset OffsetOf(Time clock) const;
  // The second moment with the same clock time where clocks went back, else `time`.
  [[nodiscard]] Time LaterReading(Time time) const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};

}  // namespace unidle
