import path from "node:path";

import { fits, marksOfFailure, marksOfPlan } from "./marks";
import { messageOf, Problem } from "./problem";
import { isScript, Project } from "./project";
import { parsePlan } from "./reports";
import type { Session, Subject } from "./session";
import { submit } from "./submit";

/** Plans a script by a dry run, or a model from its config. */
export async function plan(session: Session, { file }: Subject): Promise<void> {
  const { editor } = session;
  if (file === undefined || !/\.(py|json)$/.test(file)) {
    throw new Problem("Open a saved Python script, or a model's config.json, to plan it.");
  }
  await session.saveFiles();
  const project = new Project(editor, file);
  const asked = isScript(file)
    ? [...project.flags("plan.scriptFlags"), "--", ...project.command(file)]
    : [file, ...project.flags("plan.configFlags")];
  const { json, html } = await project.newReport("plan");
  const name = path.basename(file);
  const call = session.start(`Planning ${name}`, project, ["plan", "--json", "--report", json, "--html", html, ...asked]);
  // If this one fails, an older plan must not be submitted in its place.
  session.plan = undefined;
  editor.mark("plan", []);
  let text: string;
  try {
    text = await call.answer();
  } catch (error) {
    if (call.child.interrupted) {
      return;
    }
    editor.mark("plan", marksOfFailure(messageOf(error), project.folder));
    throw error;
  }
  const made = parsePlan(text, `The output of ${project.program()}`);
  session.plan = { text, file };
  session.page = { title: `Plan of ${name}`, file: html };
  editor.mark("plan", marksOfPlan(made, project.folder, file));
  editor.log(`${made.headline}\nSaved as ${json}\n`);
  await session.openReport();
  if (fits(made)) {
    editor.tell("information", made.headline, {
      "Submit…": () => session.attempt(() => submit(session, { file: json })),
    });
  } else {
    editor.tell("warning", made.headline);
  }
}
