import { readFile } from "node:fs/promises";

import type { Editor } from "./editor";
import { messageOf, Problem } from "./problem";
import type { Project } from "./project";
import { Call } from "./unidle";

/** What a command was given. `file` is set only for a file on disk. */
export interface Subject {
  file?: string;
  address?: string;
}

/** What one window remembers between commands. */
export class Session {
  /** The last plan's JSON, and the file that it was made from. */
  plan: { text: string; file: string } | undefined;
  /** The last page that unidle was asked to write. */
  page: { title: string; file: string } | undefined;
  /** For each preview's address, how to go on and send it. */
  readonly previews = new Map<string, () => Promise<void>>();
  private running: { title: string; call: Call } | undefined;

  constructor(readonly editor: Editor) {}

  dispose(): void {
    this.running?.call.child.interrupt();
  }

  /** Every command and button goes through here, so nothing is done in an untrusted workspace. */
  async attempt(action: () => unknown): Promise<void> {
    const { editor } = this;
    if (!editor.isTrusted()) {
      editor.tell("warning", "unidle runs nothing until you trust this workspace.", {
        "Manage Trust": () => editor.manageTrust(),
      });
      return;
    }
    try {
      await action();
    } catch (error) {
      const setting = error instanceof Problem ? error.setting : undefined;
      if (!(error instanceof Problem)) {
        editor.log(`${error instanceof Error && error.stack ? error.stack : messageOf(error)}\n`);
      }
      editor.tell(
        "error",
        messageOf(error),
        setting ? { "Open Setting": () => editor.openSetting(setting) } : { "Show Output": () => editor.showLog() },
      );
    }
  }

  async saveFiles(): Promise<void> {
    if (!(await this.editor.saveFiles())) {
      throw new Problem("A changed file could not be saved, so nothing was started.");
    }
  }

  /** Starts the one call that can be stopped, and shows its progress. */
  start(title: string, project: Project, words: string[]): Call {
    if (this.running) {
      throw new Problem(`${this.running.title} has not ended. Wait for it, or use "unidle: Stop".`);
    }
    const call = new Call(this.editor, project, words);
    this.running = { title, call };
    const forget = () => (this.running = undefined);
    void this.editor.during(title, call.ended.then(forget, forget), () => call.child.interrupt());
    return call;
  }

  /** A job may be saving itself after the interrupt, so only the user can decide to kill it. */
  async stop(): Promise<void> {
    if (!this.running) {
      this.editor.tell("information", "Nothing is running under unidle.");
      return;
    }
    const { child } = this.running.call;
    if (!child.interrupted) {
      child.interrupt();
    } else if (
      await this.editor.confirm(
        "Kill the job?",
        "It has not ended since it was interrupted. What it has not saved is lost.",
        "Kill",
      )
    ) {
      child.kill();
    }
  }

  async openReport(page = this.page): Promise<void> {
    if (!page) {
      throw new Problem("There is no report yet. Plan or run a script first.");
    }
    const html = await readFile(page.file, "utf8").catch((error: unknown) => {
      throw new Problem(`The report cannot be read: ${messageOf(error)}`);
    });
    this.editor.showPage(page.title, html);
  }
}
