#include "formats/slurm/row_repair.h"

#include <algorithm>

#include "formats/slurm/resources.h"

namespace unidle::slurm {
namespace {

constexpr std::size_t kMostSurplus = 200;

// A repeated key means that the next TRES column has begun.
bool IsOneTresList(std::string_view value) {
  std::vector<std::string_view> keys;
  for (const std::string_view entry : Split(value, ',')) {
    const std::string_view key = Cut(entry, '=').first;
    if (key.size() == entry.size() || std::ranges::count(keys, key) > 0) {
      return false;
    }
    keys.push_back(key);
  }
  return true;
}

}  // namespace

RowRepair::RowRepair(const Header& header) : commas_(header.delimiter == ",") {
  for (const std::string& name : header.names) {
    shapes_.push_back(ShapeOf(name));
  }
}

RowRepair::Shape RowRepair::ShapeOf(std::string_view name) {
  if (name.contains("comment") ||
      IsOneOf(name, {"jobname", "name", "submitline", "workdir", "constraints", "features", "extra", "container",
                     "stdout", "stderr", "stdin", "reason", "command", "licenses"})) {
    return Shape::kFreeText;
  }
  if (IsOneOf(name, {"alloctres", "reqtres", "tres", "tresalloc"}) || name.starts_with("tresusage")) {
    return Shape::kTres;
  }
  if (IsOneOf(name, {"nodelist", "flags", "partition", "gres", "gresused"})) {
    return Shape::kList;
  }
  if (IsOneOf(name, {"jobid", "jobidraw"})) {
    return Shape::kJobId;
  }
  if (name == "state") {
    return Shape::kState;
  }
  if (IsOneOf(name, {"submit", "eligible", "start", "end", "timestart", "timeend", "submittime", "starttime"})) {
    return Shape::kTime;
  }
  if (IsOneOf(name, {"elapsed", "elapsedraw", "suspended", "exitcode", "derivedexitcode", "nnodes", "ncpus",
                     "alloccpus", "reqcpus", "cputime", "cputimeraw", "totalcpu", "systemcpu", "usercpu", "uid", "gid",
                     "priority", "consumedenergy", "maxrss"})) {
    return Shape::kNumber;
  }
  return Shape::kWord;
}

bool RowRepair::Looks(Shape shape, std::string_view value) {
  if (shape == Shape::kFreeText) {
    return true;
  }
  if (value.contains('\n')) {
    return false;
  }
  if (IsBlank(value)) {
    return shape != Shape::kJobId;
  }
  switch (shape) {
    case Shape::kTres:
      return IsOneTresList(value);
    case Shape::kList:
      return !value.contains('=') && std::ranges::count(value, '[') == std::ranges::count(value, ']');
    case Shape::kJobId:
    case Shape::kNumber:
      return IsDigit(value[0]) || value == "INVALID";
    case Shape::kState:
      return std::ranges::all_of(Cut(value, ' ').first, [](char c) { return !IsDigit(c) && (c < 'a' || c > 'z'); }) ||
             IsOneOf(value.substr(0, 3), {"idl", "mix", "all", "dra", "dow", "drn"});
    case Shape::kTime:
      return value.size() >= 8 && TimeReader().Parse(value, DateOrder::kDayFirst).has_value();
    default:
      return true;
  }
}

bool RowRepair::Assign(const Row& pieces, std::size_t column, std::size_t extra_used, Row& row,
                       std::vector<bool>& dead_ends) const {
  const std::size_t surplus = pieces.size() - shapes_.size();
  if (column == shapes_.size()) {
    return extra_used == surplus;
  }
  const std::size_t state = column * (surplus + 1) + extra_used;
  if (dead_ends[state]) {
    return false;
  }
  const Shape shape = shapes_[column];
  const bool stretches = shape == Shape::kFreeText || (commas_ && (shape == Shape::kTres || shape == Shape::kList));
  const std::size_t most = stretches ? surplus - extra_used : 0;
  for (std::size_t attempt = 0; attempt <= most; ++attempt) {
    // A list takes as few pieces as it can; TRES and free text take as many.
    const std::size_t extra = shape == Shape::kList ? attempt : most - attempt;
    const std::size_t first = column + extra_used;
    row[column] = Trim(std::string_view(pieces[first].begin(), pieces[first + extra].end()));
    if (Looks(shape, row[column]) && Assign(pieces, column + 1, extra_used + extra, row, dead_ends)) {
      return true;
    }
  }
  dead_ends[state] = true;
  return false;
}

bool RowRepair::Fit(Row& pieces) const {
  if (pieces.size() < shapes_.size() || pieces.size() > shapes_.size() + kMostSurplus) {
    return false;
  }
  Row row(shapes_.size());
  std::vector<bool> dead_ends(shapes_.size() * (pieces.size() - shapes_.size() + 1));
  if (!Assign(pieces, 0, 0, row, dead_ends)) {
    return false;
  }
  pieces = std::move(row);
  return true;
}

bool RowRepair::MayContinue(const Row& pieces) const {
  for (std::size_t column = 0; column < std::min(pieces.size(), shapes_.size()); ++column) {
    if (shapes_[column] == Shape::kFreeText) {
      return true;
    }
    if (!commas_ && !Looks(shapes_[column], Trim(pieces[column]))) {
      return false;
    }
  }
  return false;
}

}  // namespace unidle::slurm
