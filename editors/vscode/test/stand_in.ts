// Stands in for the `vscode` module: it records what is shown, and answers as a test says.

import { readFileSync } from "node:fs";
import Module from "node:module";
import path from "node:path";

export const EXTENSION = path.resolve(__dirname, "../..");

interface Manifest {
  contributes: {
    commands: { command: string }[];
    menus: Record<string, { command: string }[]>;
    configuration: { properties: Record<string, { default: unknown }> };
  };
  capabilities: { untrustedWorkspaces: { restrictedConfigurations: string[] } };
}
export const manifest = JSON.parse(readFileSync(path.join(EXTENSION, "package.json"), "utf8")) as Manifest;

export class Uri {
  constructor(
    readonly scheme: string,
    readonly fsPath: string,
  ) {}
  static file = (file: string) => new Uri("file", file);
  static from = (parts: { scheme: string; path: string }) => new Uri(parts.scheme, parts.path);
  toString = () => `${this.scheme}:${this.fsPath}`;
}

class Range {
  constructor(readonly line: number) {}
}

class Diagnostic {
  code = "";
  constructor(
    readonly range: Range,
    readonly message: string,
    readonly severity: string,
  ) {}
}

export interface Message {
  severity: string;
  text: string;
  buttons: string[];
  click: (button: string) => void;
}

interface Panel {
  title: string;
  options: object;
  webview: { html: string };
  dispose: () => void;
}

/** The state of one window. A new one becomes the module's. */
export class Window {
  static current: Window;
  trusted = true;
  settings: Record<string, unknown> = {};
  active: Uri | undefined;
  documents: { uri: Uri; isDirty: boolean; save: () => Promise<boolean> }[] = [];
  /** For lists, the start of a label; for dialogs and boxes, the button, path or text. With none left, the user backs out. */
  answers: string[] = [];
  whileAsking: (() => void) | undefined;

  readonly commands = new Map<string, (clicked?: Uri) => Promise<void>>();
  readonly executed: unknown[][] = [];
  readonly collections: Map<string, Diagnostic[]>[] = [];
  readonly messages: Message[] = [];
  readonly dialogs: string[] = [];
  readonly lists: { label: string; detail?: string }[][] = [];
  readonly panels: Panel[] = [];
  readonly texts: string[] = [];
  output = "";
  outputShown = false;
  progress: { title: string; cancel?: () => void } | undefined;
  provide: ((uri: Uri) => string) | undefined;

  constructor(readonly folder: string) {
    Window.current = this;
  }
}

const now = () => Window.current;
const disposable = { dispose: () => undefined };

function show(severity: string) {
  return (text: string, ...rest: (string | { modal: boolean; detail: string })[]) => {
    const [options] = rest;
    if (typeof options === "object" && options.modal) {
      now().dialogs.push(`${text}\n${options.detail}`);
      now().whileAsking?.();
      return Promise.resolve(now().answers.shift());
    }
    const buttons = rest.filter((each) => typeof each === "string");
    return new Promise((click) => now().messages.push({ severity, text, buttons, click }));
  };
}

const vscode = {
  Uri,
  Range,
  Diagnostic,
  DiagnosticSeverity: { Error: "error", Warning: "warning", Information: "information" },
  ProgressLocation: {},
  ViewColumn: {},
  commands: {
    registerCommand(name: string, handler: () => Promise<void>) {
      now().commands.set(name, handler);
      return disposable;
    },
    executeCommand: (...call: unknown[]) => now().executed.push(call),
  },
  languages: {
    createDiagnosticCollection() {
      const files = new Map<string, Diagnostic[]>();
      now().collections.push(files);
      return {
        ...disposable,
        clear: () => files.clear(),
        set: (uri: Uri, all: Diagnostic[]) => files.set(uri.fsPath, all),
      };
    },
  },
  workspace: {
    get isTrusted() {
      return now().trusted;
    },
    get textDocuments() {
      return now().documents;
    },
    getWorkspaceFolder: (uri: Uri) =>
      uri.fsPath.startsWith(`${now().folder}/`) ? { uri: Uri.file(now().folder) } : undefined,
    getConfiguration: (section: string) => ({
      get: (name: string) =>
        now().settings[name] ?? manifest.contributes.configuration.properties[`${section}.${name}`]?.default,
    }),
    registerTextDocumentContentProvider(_: string, provider: { provideTextDocumentContent: (uri: Uri) => string }) {
      now().provide = provider.provideTextDocumentContent;
      return disposable;
    },
  },
  window: {
    get activeTextEditor() {
      return now().active && { document: { uri: now().active } };
    },
    showErrorMessage: show("error"),
    showWarningMessage: show("warning"),
    showInformationMessage: show("information"),
    showInputBox: () => now().answers.shift(),
    showOpenDialog: () => now().answers.splice(0, 1).map(Uri.file),
    showQuickPick(items: { label: string }[]) {
      now().lists.push(items);
      const answer = now().answers.shift();
      return items.find(({ label }) => answer !== undefined && label.startsWith(answer));
    },
    showTextDocument(uri: Uri) {
      now().active = uri;
      now().texts.push(now().provide?.(uri) ?? "");
    },
    createOutputChannel() {
      const window = now();
      return {
        ...disposable,
        append: (text: string) => (window.output += text),
        show: () => (window.outputShown = true),
      };
    },
    createWebviewPanel(_: string, title: string, __: unknown, options: object) {
      const panel = {
        ...disposable,
        title,
        options,
        webview: { html: "" },
        reveal: () => undefined,
        onDidDispose: (listener: () => undefined) => (panel.dispose = listener),
      };
      now().panels.push(panel);
      return panel;
    },
    async withProgress(
      options: { title: string; cancellable: boolean },
      task: (_: object, token: object) => Promise<unknown>,
    ) {
      const window = now();
      const progress: Window["progress"] = { title: options.title };
      window.progress = progress;
      const onCancellationRequested = (cancel: () => void) =>
        (progress.cancel = options.cancellable ? cancel : undefined);
      return task({}, { onCancellationRequested }).finally(() => (window.progress = undefined));
    },
  },
};

const loader = Module as unknown as { _load: (name: string, ...rest: unknown[]) => unknown };
const load = loader._load;
loader._load = (name, ...rest) => (name === "vscode" ? vscode : load(name, ...rest));
