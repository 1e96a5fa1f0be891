import * as vscode from "vscode";

import { plan } from "./plan";
import { profile } from "./profile";
import { run } from "./run";
import { Session, type Subject } from "./session";
import { submit } from "./submit";
import { VsCodeEditor } from "./vscode_editor";

/** A menu passes what was clicked. The palette passes nothing, and means the open editor. */
function subjectOf(clicked: unknown): Subject {
  const uri = clicked instanceof vscode.Uri ? clicked : vscode.window.activeTextEditor?.document.uri;
  return { file: uri?.scheme === "file" ? uri.fsPath : undefined, address: uri?.toString() };
}

export function activate(context: Pick<vscode.ExtensionContext, "subscriptions">): void {
  const editor = new VsCodeEditor();
  const session = new Session(editor);
  const commands: Record<string, (session: Session, subject: Subject) => unknown> = {
    plan,
    run,
    profile,
    submit,
    stop: () => session.stop(),
    openReport: () => session.openReport(),
    clearFindings: () => {
      editor.mark("plan", []);
      editor.mark("findings", []);
    },
  };
  context.subscriptions.push(session, editor);
  for (const [name, command] of Object.entries(commands)) {
    const handler = (clicked: unknown) => session.attempt(() => command(session, subjectOf(clicked)));
    context.subscriptions.push(vscode.commands.registerCommand(`unidle.${name}`, handler));
  }
}
