#pragma once

#include <string>

#include "clients/prometheus.h"
#include "model/checkup.h"

// Each adds its exams to the checkup, and changes nothing.
namespace unidle::doctor {

// The driver, PyTorch, and whether they suit each other. An empty `python` is the one on PATH.
void ExamineGpuStack(const std::string& python, Checkup& checkup);
void ExamineTools(Checkup& checkup);

void ExamineSlurm(Checkup& checkup);
void ExamineKubernetes(const std::string& kubeconfig, const std::string& context, Checkup& checkup);
void ExaminePrometheus(const PrometheusOptions& options, Checkup& checkup);

}  // namespace unidle::doctor
