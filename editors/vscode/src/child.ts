import { spawn } from "node:child_process";

export interface Ending {
  /** Null after a signal. */
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface ChildOptions {
  folder: string;
  input?: string;
  onOutput: (text: string) => void;
  onError: (text: string) => void;
}

// A daemon that the job leaves behind can hold the pipes open for good.
const LAST_OUTPUT_MS = 1000;

/** A program in a process group of its own, started with no shell. */
export class Child {
  /** Rejects if the program could not start. */
  readonly ended: Promise<Ending>;
  interrupted = false;
  private group: number | undefined;

  constructor(program: string, words: string[], { folder, input, onOutput, onError }: ChildOptions) {
    this.ended = new Promise((resolve, reject) => {
      // Python holds back what it prints to a pipe.
      const env = { PYTHONUNBUFFERED: "1", ...process.env };
      const child = spawn(program, words, { cwd: folder, env, detached: true });
      this.group = child.pid;
      child.on("error", reject);
      child.stdout.setEncoding("utf8").on("data", onOutput);
      child.stderr.setEncoding("utf8").on("data", onError);
      // A program that ends before it has read its input says why itself.
      child.stdin.on("error", () => undefined).end(input);
      child.on("exit", (code, signal) => {
        const finish = () => {
          clearTimeout(timer);
          this.group = undefined;
          resolve({ code, signal });
        };
        const timer = setTimeout(finish, LAST_OUTPUT_MS);
        child.on("close", finish);
      });
    });
  }

  /** As Ctrl-C in a terminal. */
  interrupt(): void {
    this.interrupted = true;
    this.signal("SIGINT");
  }

  kill(): void {
    this.signal("SIGKILL");
  }

  private signal(name: NodeJS.Signals): void {
    try {
      if (this.group !== undefined) {
        process.kill(-this.group, name);
      }
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") {
        throw error;
      }
    }
  }
}
