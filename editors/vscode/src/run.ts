import { readFile } from "node:fs/promises";
import path from "node:path";
import { setTimeout } from "node:timers/promises";

import { marksOfFindings } from "./marks";
import { Problem } from "./problem";
import { isScript, Project } from "./project";
import { parseDiagnosis } from "./reports";
import type { Session, Subject } from "./session";
import { endingText } from "./unidle";

const REFRESH_MS = 2000;

/** Runs a script under `unidle run`, and keeps its findings on their lines as it goes. */
export async function run(session: Session, { file }: Subject): Promise<void> {
  const { editor } = session;
  if (!isScript(file)) {
    throw new Problem("Open a saved Python script to run it.");
  }
  await session.saveFiles();
  const project = new Project(editor, file);
  const asked = [...project.flags("run.flags"), "--", ...project.command(file)];
  const { json, html } = await project.newReport("run");
  const name = path.basename(file);
  const call = session.start(`Running ${name}`, project, ["run", "--report", json, "--html", html, ...asked]);
  const page = { title: `Run of ${name}`, file: html };
  editor.mark("findings", []);
  editor.showLog();

  let shown: string | undefined;
  // unidle replaces the report whole, so it is either absent or complete.
  const refresh = async () => {
    const text = await readFile(json, "utf8").catch(() => undefined);
    if (text !== undefined && text !== shown) {
      shown = text;
      session.page = page;
      editor.mark("findings", marksOfFindings(parseDiagnosis(text, json), project.folder, file));
    }
  };
  let ending;
  do {
    ending = await Promise.race([call.ended, setTimeout(REFRESH_MS, undefined, { ref: false })]);
    await refresh();
  } while (ending === undefined);

  const { interrupted } = call.child;
  if (shown === undefined) {
    if (interrupted) {
      return;
    }
    throw ending.code === 0 ? new Problem(`${name} ended, but unidle left no report.`) : call.failure(ending);
  }
  const failed = ending.code !== 0 && !interrupted;
  const outcome = interrupted ? "was stopped" : failed ? endingText(ending) : "has finished";
  editor.tell(failed ? "error" : "information", `${name} ${outcome}. ${parseDiagnosis(shown, json).headline}`, {
    "Open Report": () => session.attempt(() => session.openReport(page)),
    "Show Output": () => editor.showLog(),
  });
}
