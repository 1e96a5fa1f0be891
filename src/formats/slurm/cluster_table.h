#pragma once

#include <optional>

#include "formats/slurm/table.h"

// The tables that describe the cluster rather than its jobs.
namespace unidle::slurm {

Status ReadSinfo(Input& input, const Header& header, Records& records);
Status ReadEvents(Input& input, const Header& header, Records& records);
Status ReadQos(Input& input, const Header& header, Records& records);
Status ReadReservations(Input& input, const Header& header, Records& records);

// Names the columns of sinfo output that has no header, from what the values of one row look like.
std::optional<Header> InferSinfoHeader(std::string_view row);

// `start` and `end` are as Slurm wrote them.
Parsed<void> AddReservation(std::string_view name, std::string_view nodes, std::string_view start, std::string_view end,
                            std::string_view flags, Records& records);

}  // namespace unidle::slurm
