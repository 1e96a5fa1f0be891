#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/notes.h"
#include "predict/plan.h"

namespace unidle {

struct PlanView {
  std::string model;  // One of these two.
  std::vector<std::string> command;
  std::vector<std::string> asked;  // The model and the flags of the question, each as "--flag=value".
  std::string allocator;
  std::string currency;
  predict::Request request;
  predict::Plan plan;
  std::vector<Assumption> assumed;
  Notes notes;
};

std::string TerminalReport(const PlanView& view, bool details, bool colour);
std::string JsonReport(const PlanView& view);
std::string HtmlReport(const PlanView& view);

std::string TerminalReport(std::span<const GpuModel> table);
std::string JsonReport(std::span<const GpuModel> table);

}  // namespace unidle
