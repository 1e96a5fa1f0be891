#pragma once

#include <string>
#include <vector>

#include "model/history.h"

// The lines that an operator or a user can paste. Names from the input are quoted, and none stops or deletes a job.
// Each fix has a line of unidle, which applies it or tries it. Words in capitals are for the reader to fill in.
namespace unidle::fixes {

using Lines = std::vector<std::string>;

// It only reports, since it lacks --apply.
std::string Reclaim(const History& history, bool interactive);
Lines LimitInteractiveTime(const History& history, const Run* example);
Lines LimitIdleTime(const History& history, const Run* example);
Lines RequestFewerGpus(const History& history, const Run* example, int gpus_used);
Lines ShareGpu(const History& history);
Lines FeedGpu();
Lines SaveInBackground();
Lines StartWarm(const History& history);
Lines UseSmallerGpu(const History& history, const std::string& smaller_type);
Lines EndHangs();
Lines SurviveFailures(const History& history);
Lines ShortenTimeLimit(const History& history, Duration limit);
Lines ReserveCpus(const History& history, const Node& node, double cpus_per_gpu);
Lines FillNodesInTurn();  // On Slurm.
Lines PackJobs(const History& history);
Lines SharePartitions(const std::string& busy, const std::string& idle);
Lines LendQuota(const History& history);
Lines ReleaseReservations();
Lines ImproveBackfill(const History& history);
Lines DrainNode(const History& history, const std::string& node);

}  // namespace unidle::fixes
