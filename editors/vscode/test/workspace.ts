// A temporary workspace with the extension active in it, and the real unidle.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir, tmpdir } from "node:os";
import path from "node:path";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

import { EXTENSION, type Message, Uri, Window } from "./stand_in";

export const UNIDLE = path.resolve(process.env.UNIDLE ?? path.join(EXTENSION, "../../build/unidle"));
export const TORCH = path.join(
  process.env.UNIDLE_TEST_TOOLS ?? path.join(homedir(), ".cache/unidle"),
  "torch/bin/python",
);
/** As elsewhere in the suite, a missing PyTorch is a skip for a developer and a failure in CI. */
export const WITH_TORCH = { skip: !existsSync(TORCH) && process.env.CI !== "true" && "PyTorch is not installed" };

/** A made-up model of a billion parameters. */
export const CONFIG = JSON.stringify({
  model_type: "llama",
  hidden_size: 2048,
  num_hidden_layers: 16,
  intermediate_size: 8192,
  vocab_size: 32000,
  num_attention_heads: 16,
  max_position_embeddings: 4096,
});
export const ODD_WORDS = [
  "two words",
  "",
  "it's",
  "$HOME",
  "$(touch made)",
  "`touch made`",
  "a;b",
  "*",
  "line\nbreak",
  "naïve",
];

// $UNIDLE_EXTENSION names an unpacked .vsix to test in place of the build.
const { activate } = createRequire(__filename)(
  process.env.UNIDLE_EXTENSION ?? EXTENSION,
) as typeof import("../src/extension");

export async function eventually<Value>(what: string, look: () => Value | undefined): Promise<NonNullable<Value>> {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline;) {
    const value = look();
    if (value) {
      return value;
    }
    await setTimeout(20);
  }
  assert.fail(`${what} did not happen`);
}

export class Workspace extends Window {
  private readonly subscriptions: { dispose(): unknown }[] = [];

  constructor(context: TestContext) {
    super(realpathSync(mkdtempSync(path.join(tmpdir(), "unidle editor "))));
    this.settings.path = UNIDLE;
    activate({ subscriptions: this.subscriptions });
    context.after(() => {
      this.close();
      rmSync(this.folder, { recursive: true, maxRetries: 5 });
    });
  }

  close(): void {
    this.subscriptions.splice(0).forEach((each) => each.dispose());
  }

  path(name: string): string {
    return path.join(this.folder, name);
  }

  write(name: string, text: string): string {
    mkdirSync(path.dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text, { mode: 0o755 });
    return this.path(name);
  }

  open(name: string, text: string): void {
    this.active = Uri.file(this.write(name, text));
  }

  async command(name: string, clicked?: Uri): Promise<void> {
    const handler = this.commands.get(`unidle.${name}`);
    assert.ok(handler);
    await handler(clicked);
  }

  /** The last message, which must be of that severity. */
  told(severity: string, pattern: RegExp): Message {
    const message = this.messages.at(-1);
    assert.ok(message, this.output);
    assert.match(message.text, pattern);
    assert.equal(message.severity, severity, message.text);
    return message;
  }

  /** Lines count from 1, as the user sees them. */
  problems(): { at: string; id: string; severity: string; message: string }[] {
    return this.collections.flatMap((files) =>
      [...files].flatMap(([file, diagnostics]) =>
        diagnostics.map(({ range, code, severity, message }) => {
          return { at: `${path.relative(this.folder, file)}:${range.line + 1}`, id: code, severity, message };
        }),
      ),
    );
  }

  page(): string {
    return this.panels.at(-1)?.webview.html ?? "";
  }
}
