import * as vscode from "vscode";

import type { Choice, Editor, Mark } from "./editor";

const SCHEME = "unidle";
// A diagnostic's range is cut to its line.
const LINE_END = 10_000;

/** A notification turns `[text](command:...)` into a link, unless a zero-width space parts the brackets. */
function withoutLinks(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

/** A list turns `$(name)` into an icon. */
function withoutIcons(text: string): string {
  return text.replaceAll("$(", "$\u200b(");
}

function diagnosticOf(mark: Mark): vscode.Diagnostic {
  const { Error, Warning, Information } = vscode.DiagnosticSeverity;
  const severity = { error: Error, warning: Warning, information: Information }[mark.severity];
  const range = new vscode.Range(mark.line - 1, 0, mark.line - 1, LINE_END);
  return Object.assign(new vscode.Diagnostic(range, mark.message, severity), { source: "unidle", code: mark.id });
}

export class VsCodeEditor implements Editor {
  private readonly output = vscode.window.createOutputChannel("unidle");
  private readonly marks = {
    plan: vscode.languages.createDiagnosticCollection("unidle plan"),
    findings: vscode.languages.createDiagnosticCollection("unidle findings"),
  };
  private readonly texts = new Map<string, string>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    provideTextDocumentContent: (uri) => this.texts.get(uri.toString()),
  });
  private panel: vscode.WebviewPanel | undefined;

  dispose(): void {
    for (const part of [this.output, this.marks.plan, this.marks.findings, this.provider, this.panel]) {
      part?.dispose();
    }
  }

  isTrusted(): boolean {
    return vscode.workspace.isTrusted;
  }

  folderOf(file: string): string | undefined {
    return vscode.workspace.getWorkspaceFolder(vscode.Uri.file(file))?.uri.fsPath;
  }

  setting(name: string, file: string): unknown {
    return vscode.workspace.getConfiguration("unidle", vscode.Uri.file(file)).get(name);
  }

  async saveFiles(): Promise<boolean> {
    const changed = vscode.workspace.textDocuments.filter((each) => each.isDirty && each.uri.scheme === "file");
    return (await Promise.all(changed.map(async (each) => each.save()))).every(Boolean);
  }

  log(text: string): void {
    this.output.append(text);
  }

  showLog(): void {
    this.output.show(true);
  }

  mark(kind: "plan" | "findings", marks: Mark[]): void {
    this.marks[kind].clear();
    for (const file of new Set(marks.map((mark) => mark.file))) {
      this.marks[kind].set(vscode.Uri.file(file), marks.filter((mark) => mark.file === file).map(diagnosticOf));
    }
  }

  showPage(title: string, html: string): void {
    if (this.panel === undefined) {
      // The page's script sorts its tables. It can load no file and call no command, and nothing listens to it.
      this.panel = vscode.window.createWebviewPanel(
        "unidle.report",
        title,
        { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
        { enableScripts: true, enableForms: false, enableFindWidget: true, localResourceRoots: [] },
      );
      this.panel.onDidDispose(() => (this.panel = undefined));
    }
    this.panel.title = title;
    this.panel.webview.html = html;
    this.panel.reveal(undefined, true);
  }

  async showText(name: string, text: string): Promise<string> {
    // The editor keeps a document's text by its address, so no address is used twice.
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${this.texts.size + 1}/${name}` });
    this.texts.set(uri.toString(), text);
    await vscode.window.showTextDocument(uri, { preview: false });
    return uri.toString();
  }

  tell(severity: Mark["severity"], message: string, buttons: Record<string, () => unknown> = {}): void {
    const show = (
      { error: "showErrorMessage", warning: "showWarningMessage", information: "showInformationMessage" } as const
    )[severity];
    void vscode.window[show](withoutLinks(message), ...Object.keys(buttons)).then(
      (label) => label && buttons[label]?.(),
    );
  }

  async confirm(question: string, detail: string, yes: string): Promise<boolean> {
    return (await vscode.window.showWarningMessage(question, { modal: true, detail }, yes)) === yes;
  }

  async choose<Value>(question: string, choices: Choice<Value>[]): Promise<Value | undefined> {
    const items = choices.map(({ label, detail, value }) => ({
      label: withoutIcons(label),
      detail: detail && withoutIcons(detail),
      value,
    }));
    return (await vscode.window.showQuickPick(items, { placeHolder: question, ignoreFocusOut: true }))?.value;
  }

  async chooseFile(question: string, extensions: string[]): Promise<string | undefined> {
    return (await vscode.window.showOpenDialog({ title: question, filters: { Files: extensions } }))?.[0]?.fsPath;
  }

  async ask(question: string): Promise<string | undefined> {
    return vscode.window.showInputBox({ prompt: withoutLinks(question), ignoreFocusOut: true });
  }

  async during<Result>(title: string, work: Promise<Result>, cancel?: () => void): Promise<Result> {
    const location = vscode.ProgressLocation.Notification;
    return vscode.window.withProgress({ location, title: withoutLinks(title), cancellable: !!cancel }, (_, token) => {
      token.onCancellationRequested(() => cancel?.());
      return work;
    });
  }

  openSetting(name: string): void {
    void vscode.commands.executeCommand("workbench.action.openSettings", `unidle.${name}`);
  }

  manageTrust(): void {
    void vscode.commands.executeCommand("workbench.trust.manage");
  }
}
