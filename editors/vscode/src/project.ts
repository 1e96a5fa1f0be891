import { randomBytes } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";

import type { Editor } from "./editor";
import { messageOf, Problem } from "./problem";

export const TARGETS = { slurm: "Slurm", kubernetes: "Kubernetes", skypilot: "SkyPilot" };
export type Target = keyof typeof TARGETS;

/** The flags that the extension gives itself, and their former names. With `--apply` among a user's, a preview would submit. */
const OWN_FLAGS = {
  "plan.scriptFlags": ["--json", "--html", "--report", "--save"],
  "plan.configFlags": ["--json", "--html", "--report", "--save"],
  "run.flags": ["--report", "--html"],
  "submit.flags": ["--json", "--apply", "--target", "--to", "--option"],
};

export function hasFlag(words: string[], flag: string): boolean {
  return words.some((word) => word === flag || word.startsWith(`${flag}=`));
}

export function isScript(file: string | undefined): file is `${string}.py` {
  return file?.endsWith(".py") ?? false;
}

function withHome(program: string): string {
  return program.startsWith("~/") ? path.join(homedir(), program.slice(2)) : program;
}

/** The folder in which a file's commands run, and its settings, checked as they are read. */
export class Project {
  readonly folder: string;

  constructor(
    private readonly editor: Editor,
    private readonly file: string,
  ) {
    this.folder = editor.folderOf(file) ?? path.dirname(file);
  }

  program(): string {
    const program = this.editor.setting("path", this.file);
    if (typeof program !== "string" || program.trim() === "") {
      throw new Problem("unidle.path must be the name or path of the unidle program.", "path");
    }
    return program.includes("/") ? path.resolve(this.folder, withHome(program)) : program;
  }

  flags(name: keyof typeof OWN_FLAGS): string[] {
    const flags = this.words(name);
    const own = [...OWN_FLAGS[name], "--"].find((flag) => hasFlag(flags, flag));
    if (own !== undefined) {
      throw new Problem(`Take ${own} out of unidle.${name}: the extension gives it itself.`, name);
    }
    const joined = flags.find((word) => /^--[\w-]+\s/.test(word));
    if (joined !== undefined) {
      throw new Problem(`unidle.${name} has "${joined}" as one item. Make each word an item of its own.`, name);
    }
    return flags;
  }

  /** The script's path is relative, so that the command also holds in a copy of the folder. */
  command(script: string): string[] {
    const [program, ...rest] = this.words("launcher");
    if (!program) {
      throw new Problem('unidle.launcher must name a program, as in ["python3"].', "launcher");
    }
    const relative = path.relative(this.folder, script);
    const named = relative.startsWith("-") ? `./${relative}` : relative;
    return [withHome(program), ...rest, named, ...this.words("scriptArguments")];
  }

  /** Undefined if the user is to be asked. */
  target(): Target | undefined {
    const target = this.editor.setting("submit.target", this.file);
    if (typeof target === "string" && Object.hasOwn(TARGETS, target)) {
      return target as Target;
    }
    if (target !== "ask") {
      throw new Problem("unidle.submit.target must be ask, slurm, kubernetes or skypilot.", "submit.target");
    }
    return undefined;
  }

  /** New names in the folder where `unidle run` keeps its reports. */
  async newReport(kind: string): Promise<{ json: string; html: string }> {
    const reports = path.join(this.folder, "unidle-runs");
    try {
      if ((await mkdir(reports, { recursive: true })) !== undefined) {
        await writeFile(path.join(reports, ".gitignore"), "*\n");
      }
    } catch (error) {
      throw new Problem(`Reports cannot be kept in ${reports}: ${messageOf(error)}`);
    }
    const stamp = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
    const stem = path.join(reports, `${stamp}-${kind}-${randomBytes(3).toString("hex")}`);
    return { json: `${stem}.json`, html: `${stem}.html` };
  }

  private words(name: string): string[] {
    const words = this.editor.setting(name, this.file);
    if (
      !Array.isArray(words) ||
      !words.every((word): word is string => typeof word === "string" && !word.includes("\0"))
    ) {
      throw new Problem(`unidle.${name} must be a list of strings, one for each word.`, name);
    }
    return words;
  }
}
