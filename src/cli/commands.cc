#include <algorithm>
#include <iterator>

#include "cli/command.h"

namespace unidle::cli {

std::vector<Audience> Audiences() {
  return {{"For operators, of a whole cluster",
           {AuditCommand(), SimulateCommand(), PackCommand(), ServeCommand(), AgentCommand(), ReclaimCommand(),
            ScheduleCommand()}},
          {"For researchers, of one job",
           {RunJobCommand(), ProfileCommand(), PlanCommand(), SubmitCommand(), StageCommand(), CheckpointCommand(),
            RestoreCommand()}},
          {"For setting up", {DemoCommand(), DoctorCommand(), CompletionsCommand(), ManCommand()}}};
}

std::vector<Subcommand> AllCommands() {
  std::vector<Subcommand> commands;
  for (Audience& audience : Audiences()) {
    std::ranges::move(audience.commands, std::back_inserter(commands));
  }
  return commands;
}

}  // namespace unidle::cli
