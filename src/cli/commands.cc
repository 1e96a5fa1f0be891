#include "cli/command.h"

namespace unidle::cli {

std::vector<Subcommand> AllCommands() {
  return {AuditCommand(),  SimulateCommand(),   PackCommand(),    RunJobCommand(), ProfileCommand(),     PlanCommand(),
          SubmitCommand(), CheckpointCommand(), RestoreCommand(), StageCommand(),  ScheduleCommand(),    AgentCommand(),
          ServeCommand(),  ReclaimCommand(),    DemoCommand(),    DoctorCommand(), CompletionsCommand(), ManCommand()};
}

}  // namespace unidle::cli
