import { readFile, stat } from "node:fs/promises";
import path from "node:path";

import type { Editor } from "./editor";
import { messageOf, Problem } from "./problem";
import { hasFlag, isScript, Project, type Target, TARGETS } from "./project";
import { parsePlan, parseSubmission, type Submission } from "./reports";
import type { Session, Subject } from "./session";
import { Call } from "./unidle";
import { commandText, durationText, estimateText, hardwareText } from "./wording";

// The most that unidle reads of a plan.
const PLAN_BYTES = 16 * 2 ** 20;

/** Everything that decides what is sent. The plan goes through standard input, so no file can change under it. */
interface Job {
  project: Project;
  plan: string;
  target: Target;
  flags: string[];
  command: string[];
  /** For the confirmation. */
  summary: string[];
  confirmed?: boolean;
}

/** The open file if it is a saved plan, and otherwise the last one made. */
async function planFor(session: Session, file: string | undefined): Promise<{ text: string; file: string }> {
  if (file?.endsWith(".json") && (await stat(file)).size <= PLAN_BYTES) {
    const text = await readFile(file, "utf8");
    // One that is cut short or in UTF-16 must be refused, and not passed over for another plan.
    if (/"kind"\s*:\s*"plan"/.test(text.replaceAll("\0", ""))) {
      return { text, file };
    }
  }
  if (!session.plan) {
    throw new Problem("There is no plan to submit. Plan a script or a config first, or open a saved plan.");
  }
  return session.plan;
}

/** Undefined if the user backs out of a question. */
async function askForJob(session: Session, open: string | undefined): Promise<Job | undefined> {
  const { editor } = session;
  const { text, file } = await planFor(session, open);
  const plan = parsePlan(text, file);
  const project = new Project(editor, file);
  const flags = [...project.flags("submit.flags")];
  if (plan.options.length === 0) {
    throw new Problem(`The plan has nothing to submit. ${plan.headline}.`);
  }
  const options = plan.options.map((option, index) => ({
    label: hardwareText(option),
    detail: estimateText(plan, option),
    value: { option, number: index + 1 },
  }));
  const chosen = await editor.choose(`Which hardware, of the plan from ${path.basename(file)}?`, options);
  const targets = Object.entries(TARGETS).map(([value, label]) => ({ label, value: value as Target }));
  const target = chosen && (project.target() ?? (await editor.choose("Submit to what?", targets)));
  if (!chosen || !target) {
    return undefined;
  }
  let { command } = plan;
  if (!command) {
    const script = isScript(open) ? open : await editor.chooseFile("The script to run", ["py"]);
    if (script === undefined) {
      return undefined;
    }
    command = project.command(script);
  }
  if (!chosen.option.run_s && plan.workload !== "serving" && !hasFlag(flags, "--time-limit")) {
    const limit = await editor.ask("The plan has no run time. Give the job a time limit, such as 6h.");
    if (!limit) {
      return undefined;
    }
    flags.unshift(`--time-limit=${limit.trim()}`);
  }
  const summary = [
    hardwareText(chosen.option),
    estimateText(plan, chosen.option),
    `Command: ${commandText(command)}`,
    `Folder: ${project.folder}`,
    ...(flags.length > 0 ? [`Flags: ${commandText(flags)}`] : []),
  ];
  return { project, plan: text, target, flags: ["--option", String(chosen.number), ...flags], command, summary };
}

async function callSubmit(editor: Editor, job: Job, ...first: string[]): Promise<Submission> {
  const words = ["submit", "--json", "-", ...first, "--target", job.target, ...job.flags, "--", ...job.command];
  const answer = await new Call(editor, job.project, words, job.plan).answer();
  return parseSubmission(answer, `The output of ${job.project.program()}`);
}

async function confirmAndSend(editor: Editor, job: Job, preview: Submission): Promise<void> {
  const target = TARGETS[job.target];
  // Even after a failure the job may have arrived, so a preview is confirmed at most once.
  const refuseRepeat = () => {
    if (job.confirmed) {
      throw new Problem(`${preview.name} was confirmed before. For another job, submit from the script or the plan.`);
    }
  };
  refuseRepeat();
  const limit = preview.time_limit_s;
  const detail = [
    ...job.summary,
    ...(preview.cluster ? [`Cluster: ${preview.cluster}${preview.context ? `, as ${preview.context}` : ""}`] : []),
    `Time limit: ${limit === null ? "none" : durationText({ low: limit, high: limit })}`,
    ...preview.warnings.map(({ message }) => `Warning: ${message}`),
  ];
  if (!(await editor.confirm(`Submit ${preview.name} to ${target}?`, detail.join("\n"), "Submit"))) {
    return;
  }
  refuseRepeat();
  job.confirmed = true;
  // The program, or what it reads, may have changed while the preview was open.
  const now = await callSubmit(editor, job);
  if (now.cluster !== preview.cluster || now.context !== preview.context) {
    throw new Problem("The cluster is no longer the one that was shown, so nothing was sent. Submit the plan again.");
  }
  if (now.text !== preview.text) {
    throw new Problem("What would be sent is no longer what was shown, so nothing was sent. Submit the plan again.");
  }
  const sent = await editor
    .during(`Submitting ${preview.name} to ${target}`, callSubmit(editor, job, "--apply"))
    .catch((error: unknown) => {
      throw new Problem(`Submitting ${preview.name} to ${target} failed. ${messageOf(error)}`);
    });
  const warnings = sent.warnings.filter(({ id }) => !preview.warnings.some((known) => known.id === id));
  const message = [
    `Submitted ${sent.name} to ${target} as ${sent.id ?? sent.name}`,
    ...warnings.map((each) => each.message),
  ];
  editor.log(`${message.join("\n")}\n`);
  editor.tell(warnings.length > 0 ? "warning" : "information", message.join("; "));
}

/** Shows what would be sent. From that text's tab or the message about it, asks for confirmation and sends it. */
export async function submit(session: Session, { file, address }: Subject): Promise<void> {
  const { editor, previews } = session;
  const goOn = address === undefined ? undefined : previews.get(address);
  if (goOn) {
    return goOn();
  }
  await session.saveFiles();
  const job = await askForJob(session, file);
  if (!job) {
    return;
  }
  const preview = await callSubmit(editor, job);
  // Without a name, each call would draw another.
  if (!hasFlag(job.flags, "--name")) {
    job.flags.unshift("--name", preview.name);
  }
  const shown = await editor.showText(`${preview.name}.${job.target === "slurm" ? "sh" : "yaml"}`, preview.text);
  const send = () => confirmAndSend(editor, job, preview);
  previews.set(shown, send);
  // A modal dialog would keep the user from scrolling through the text, so it comes only after this.
  editor.tell("information", `This is ${preview.name} as ${TARGETS[job.target]} gets it, once you confirm.`, {
    "Submit…": () => session.attempt(send),
  });
}
