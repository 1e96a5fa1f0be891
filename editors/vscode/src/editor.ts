/** Something to show on a line of a file. */
export interface Mark {
  file: string;
  /** From 1. */
  line: number;
  /** The finding's, assumption's or warning's id. */
  id: string;
  message: string;
  severity: "error" | "warning" | "information";
}

export interface Choice<Value> {
  label: string;
  detail?: string;
  value: Value;
}

/** All that the commands need of an editor. Every string is shown as plain text, except a page's HTML. */
export interface Editor {
  isTrusted(): boolean;
  /** The workspace folder that holds a file. */
  folderOf(file: string): string | undefined;
  /** The value of `unidle.NAME` for a file, as the user wrote it. */
  setting(name: string, file: string): unknown;
  /** Whether every changed file could be saved. */
  saveFiles(): Promise<boolean>;

  log(text: string): void;
  showLog(): void;
  /** Replaces all marks of that kind. */
  mark(kind: "plan" | "findings", marks: Mark[]): void;
  showPage(title: string, html: string): void;
  /** Opens text that cannot be edited, and returns the address that commands get from its tab. */
  showText(name: string, text: string): Promise<string>;

  /** Shows a message without waiting. Each key of `buttons` is a label. */
  tell(severity: Mark["severity"], message: string, buttons?: Record<string, () => unknown>): void;
  /** Asks in a modal dialog. */
  confirm(question: string, detail: string, yes: string): Promise<boolean>;
  choose<Value>(question: string, choices: Choice<Value>[]): Promise<Value | undefined>;
  chooseFile(question: string, extensions: string[]): Promise<string | undefined>;
  ask(question: string): Promise<string | undefined>;
  /** Shows progress until `work` ends, with a button to cancel if `cancel` is given. */
  during<Result>(title: string, work: Promise<Result>, cancel?: () => void): Promise<Result>;
  openSetting(name: string): void;
  manageTrust(): void;
}
