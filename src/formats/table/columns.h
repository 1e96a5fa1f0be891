#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace unidle {

enum class Field : std::uint8_t {
  kId,
  kName,
  kSubmit,
  kStart,
  kEnd,
  kWait,
  kDuration,
  kLimit,
  kGpus,
  kGpuModel,
  kGpuIndex,
  kCpus,
  kMemory,
  kNode,
  kUser,
  kAccount,
  kPartition,
  kKind,
  kState,
  kUtilization,
  kCluster,
};
constexpr std::size_t kFieldCount = static_cast<std::size_t>(Field::kCluster) + 1;

std::string_view NameOf(Field field);

struct ColumnChoice {
  std::string column;
  std::string unit;  // Empty where none was named.
};

// The user's own mapping, from "FIELD=COLUMN[:UNIT],...".
using ColumnMap = std::map<Field, ColumnChoice>;
Result<ColumnMap> ParseColumnMap(std::string_view text);

// Where each field stands in one table.
class Columns {
 public:
  Columns(const std::vector<std::string>& header, const ColumnMap& chosen);

  [[nodiscard]] std::optional<std::size_t> operator[](Field field) const {
    return index_[static_cast<std::size_t>(field)];
  }
  [[nodiscard]] const std::string& Unit(Field field) const { return units_[static_cast<std::size_t>(field)]; }
  [[nodiscard]] std::size_t CountKnown() const;
  [[nodiscard]] bool ListsJobs() const;
  [[nodiscard]] bool ListsNodes() const;
  // A column of the user's mapping that this table lacks; empty if none.
  [[nodiscard]] const std::string& missing() const { return missing_; }

 private:
  [[nodiscard]] bool Has(Field field) const { return (*this)[field].has_value(); }
  bool Recognise(Field field, std::string_view aliases, const std::vector<std::string>& header);

  std::array<std::optional<std::size_t>, kFieldCount> index_{};
  std::array<std::string, kFieldCount> units_{};
  std::string missing_;
};

std::optional<double> SecondsPerUnit(std::string_view unit);
std::optional<double> MibPerUnit(std::string_view unit);

}  // namespace unidle
