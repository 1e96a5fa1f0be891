import path from "node:path";

import { marksOfFindings } from "./marks";
import { Project } from "./project";
import { parseDiagnosis } from "./reports";
import type { Session, Subject } from "./session";

const TRACE_ENDINGS = ["json", "gz", "sqlite", "traces"];

/** Shows the findings of a trace, or of a report that a job left on a cluster. */
export async function profile(session: Session, subject: Subject): Promise<void> {
  const { editor } = session;
  const isTrace = TRACE_ENDINGS.some((ending) => subject.file?.endsWith(`.${ending}`));
  const file = isTrace ? subject.file : await editor.chooseFile("A trace, or a report of unidle run", TRACE_ENDINGS);
  if (file === undefined) {
    return;
  }
  const project = new Project(editor, file);
  const { html } = await project.newReport("profile");
  const name = path.basename(file);
  const call = session.start(`Reading ${name}`, project, ["profile", "--json", "--html", html, file]);
  await call.ended;
  if (call.child.interrupted) {
    return;
  }
  const diagnosis = parseDiagnosis(await call.answer(), `The output of ${project.program()}`);
  editor.mark("findings", marksOfFindings(diagnosis, project.folder, file));
  session.page = { title: `Profile of ${name}`, file: html };
  await session.openReport();
}
