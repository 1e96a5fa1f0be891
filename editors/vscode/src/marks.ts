// Puts what unidle says on the lines that it names.

import { statSync } from "node:fs";
import path from "node:path";

import type { Mark } from "./editor";
import type { Diagnosis, Finding, Plan } from "./reports";
import { rangeText } from "./wording";

type Place = Pick<Mark, "file" | "line">;

/** Undefined unless the file is on this machine: a trace can come from another. */
function placeOf(folder: string, name: string, line: number): Place | undefined {
  const file = path.resolve(folder, name);
  try {
    return statSync(file).isFile() ? { file, line: Math.max(1, line) } : undefined;
  } catch {
    return undefined;
  }
}

/** Finds `at FILE:LINE` in a sentence. */
function innerPlace(folder: string, sentence: string): Place | undefined {
  for (const { 1: rest = "" } of sentence.matchAll(/\bat (?=(.*))/g)) {
    for (const { index, 1: line } of rest.matchAll(/:(\d{1,9})\b/g)) {
      const place = placeOf(folder, rest.slice(0, index), Number(line));
      if (place) {
        return place;
      }
    }
  }
  return undefined;
}

function marksOfFinding(finding: Finding, folder: string, fallback: string): Mark[] {
  const placed = (finding.places ?? []).flatMap(({ change, file, line, advice }) => {
    const place = placeOf(folder, file, line);
    return place ? [{ change, place, advice }] : [];
  });
  const [first, ...others] = placed;
  const details = [
    finding.saving_percent && `Estimated saving: ${rangeText(finding.saving_percent)}% of the job's time`,
    ...finding.evidence.map(({ text }) => text),
    ...finding.changes.filter((_, index) => !placed.some(({ change }) => change === index)),
  ];
  const heading = (advice?: string) => (advice ? `${finding.title}: ${advice}` : finding.title);
  const { id } = finding;
  return [
    {
      ...(first?.place ?? { file: fallback, line: 1 }),
      id,
      severity: "warning",
      message: [heading(first?.advice), ...details].filter(Boolean).join("\n"),
    },
    ...others.map(({ place, advice }): Mark => ({ ...place, id, severity: "information", message: heading(advice) })),
  ];
}

/** One warning for each finding, and a note on each further line to change. With no line, it goes atop `fallback`. */
export function marksOfFindings({ findings }: Diagnosis, folder: string, fallback: string): Mark[] {
  return findings.flatMap((finding) => marksOfFinding(finding, folder, fallback));
}

export function fits(plan: Plan): boolean {
  return plan.options[0]?.fits ?? false;
}

/** What a dry run assumed on which line, and a warning atop `file` if nothing fits. */
export function marksOfPlan(plan: Plan, folder: string, file: string): Mark[] {
  const assumed = plan.assumptions.flatMap(({ id, message }): Mark[] => {
    const place = innerPlace(folder, message);
    return place ? [{ ...place, id, message, severity: "information" }] : [];
  });
  const message = [plan.headline, ...plan.remedies.map((remedy) => remedy.message)].join("\n");
  return fits(plan) ? assumed : [{ file, line: 1, id: "does_not_fit", message, severity: "warning" }, ...assumed];
}

/** The line on which a dry run failed, if its error names one. */
export function marksOfFailure(message: string, folder: string): Mark[] {
  const place = innerPlace(folder, message);
  return place ? [{ ...place, id: "dry_run", message, severity: "error" }] : [];
}
