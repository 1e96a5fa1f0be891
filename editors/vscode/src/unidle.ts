import { existsSync } from "node:fs";

import { Child, type Ending } from "./child";
import type { Editor } from "./editor";
import { messageOf, Problem } from "./problem";
import type { Project } from "./project";
import { commandText } from "./wording";

const KEPT_ERROR_CHARACTERS = 16_384;

export function endingText({ code, signal }: Ending): string {
  return code === null ? `was ended by ${signal ?? "a signal"}` : `exited with status ${code}`;
}

function startProblem(error: unknown, program: string, folder: string): Problem {
  if (!existsSync(folder)) {
    return new Problem(`The folder ${folder} is gone.`);
  }
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") {
    return new Problem(`${program} could not be started (${messageOf(error)}). Check unidle.path.`, "path");
  }
  const where = program.includes("/") ? `There is no program at ${program}` : `${program} is not on the editor's PATH`;
  const linux =
    process.platform === "linux" ? "" : " It runs on Linux, so open the folder through SSH, WSL or a container.";
  return new Problem(`${where}. Install unidle, or set unidle.path to where it is.${linux}`, "path");
}

/** One call of the unidle program. Its standard error goes to the log. */
export class Call {
  readonly child: Child;
  readonly ended: Promise<Ending>;
  private printed = "";
  private errors = "";

  /** With `--json` first among a command's flags, standard output is the answer. Otherwise it is logged too. */
  constructor(editor: Editor, project: Project, words: string[], input?: string) {
    const program = project.program();
    const answers = words[1] === "--json";
    editor.log(`\n> ${commandText([program, ...words])}\n`);
    this.child = new Child(program, words, {
      folder: project.folder,
      input,
      onOutput: (text) => {
        if (answers) {
          this.printed += text;
        } else {
          editor.log(text);
        }
      },
      onError: (text) => {
        this.errors = (this.errors + text).slice(-KEPT_ERROR_CHARACTERS);
        editor.log(text);
      },
    });
    this.ended = this.child.ended.catch((error: unknown) => {
      throw startProblem(error, program, project.folder);
    });
  }

  /** unidle's own last words, or else how it ended. */
  failure(ending: Ending): Problem {
    const start = `\n${this.errors}`.lastIndexOf("\nunidle: ");
    return new Problem(start < 0 ? `unidle ${endingText(ending)}.` : this.errors.slice(start).trim());
  }

  /** What it printed, if it succeeded. */
  async answer(): Promise<string> {
    const ending = await this.ended;
    if (ending.code !== 0) {
      throw this.failure(ending);
    }
    return this.printed;
  }
}
