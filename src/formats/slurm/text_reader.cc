#include "formats/slurm/text_reader.h"

#include "formats/slurm/cluster_table.h"
#include "formats/slurm/job_table.h"

namespace unidle::slurm {
namespace {

std::optional<Status> TryHeader(const Header& header, Input& input, Records& records) {
  if (header.names.size() < 2) {
    return std::nullopt;
  }
  // With --columns, a table that only resembles sacct's is the user's own.
  const bool mapped = !records.options.columns.empty() && !header.Has({"alloctres", "reqtres"});
  if (IsSqueue(header) || (IsSacct(header) && !mapped)) {
    return ReadJobTable(input, header, records);
  }
  if (header.Has({"jobid", "gpus"})) {
    return std::nullopt;
  }
  if (header.Has({"resvname"}) ||
      (header.Has({"name"}) && (header.Has({"timestart"}) || (header.Has({"flags"}) && header.Has({"start"}))))) {
    return ReadReservations(input, header, records);
  }
  if (header.Has({"nodename"}) && (header.Has({"timestart"}) || (header.Has({"start"}) && header.Has({"reason"}) &&
                                                                 !header.Has({"id", "user", "numgpus"})))) {
    return ReadEvents(input, header, records);
  }
  if (header.Has({"name"}) && header.Has({"grptres", "maxtrespu", "maxtrespa", "maxjobspu", "maxtresperuser"})) {
    return ReadQos(input, header, records);
  }
  const bool sinfo = header.Has({"gres"}) ? header.Has({"nodelist", "hostnames"})
                                          : header.line.contains("NODELIST") && header.Has({"avail", "nodes"});
  return sinfo ? std::optional(ReadSinfo(input, header, records)) : std::nullopt;
}

}  // namespace

std::optional<Status> TryTable(const std::vector<std::string>& head, Input& input, Records& records) {
  for (const std::string& line : head) {
    if (line.starts_with('#')) {
      continue;
    }
    if (auto read = TryHeader(Header::Parse(line), input, records)) {
      return read;
    }
  }
  if (!records.options.header.empty()) {
    Header header = Header::Parse(records.options.header);
    header.supplied = true;
    // The names may be given as they were to `sacct -o`, with commas.
    if (header.delimiter == "," && head.front().contains('|')) {
      header.delimiter = "|";
    }
    if (head.front().contains(header.delimiter)) {
      if (auto read = TryHeader(header, input, records)) {
        return read;
      }
    }
  }
  for (const std::string& line : head) {
    if (const auto header = InferSinfoHeader(line)) {
      return ReadSinfo(input, *header, records);
    }
  }
  return std::nullopt;
}

}  // namespace unidle::slurm
