// The parts of unidle's JSON that the extension reads. The manual has the rest.

import { messageOf, Problem } from "./problem";

export interface Note {
  id: string;
  message: string;
}

export interface Range {
  low: number;
  high: number;
}

export interface Finding {
  id: string;
  title: string;
  saving_percent: Range | null;
  evidence: { text: string }[];
  changes: string[];
  /** Absent from a report that an earlier unidle saved. */
  places?: { change: number; file: string; line: number; advice: string }[];
}

export interface Diagnosis {
  headline: string;
  findings: Finding[];
}

export interface Option {
  gpu: string;
  gpus: number;
  nodes: number;
  fits: boolean;
  fits_with_margin: boolean;
  run_s: Range | null;
  basis_s: Range;
  basis_cost: Range;
  offer: { provider: string; region: string | null; spot: boolean; price_assumed: boolean };
}

export interface Plan {
  workload: string;
  headline: string;
  currency: string;
  basis: string;
  command: string[] | null;
  options: Option[];
  assumptions: Note[];
  remedies: { message: string }[];
}

export interface Submission {
  name: string;
  cluster: string | null;
  context: string | null;
  id: string | null;
  time_limit_s: number | null;
  text: string;
  warnings: Note[];
}

function parse(text: string, source: string, what: string, lists: string[]): unknown {
  let report: Record<string, unknown> | null;
  try {
    report = JSON.parse(text.replace(/^\ufeff/, "")) as Record<string, unknown> | null;
  } catch (error) {
    throw new Problem(`${source} is not ${what}: it is not valid JSON in UTF-8 (${messageOf(error)}).`);
  }
  if (typeof report?.schema === "number" && report.schema !== 1) {
    throw new Problem(
      `${source} has schema ${report.schema}, and this extension reads schema 1. Update the extension.`,
    );
  }
  if (report?.schema !== 1 || !lists.every((key) => Array.isArray(report[key]))) {
    throw new Problem(`${source} is not ${what}: it lacks "schema": 1, or one of the lists ${lists.join(", ")}.`);
  }
  return report;
}

export function parseDiagnosis(text: string, source: string): Diagnosis {
  return parse(text, source, "a report of unidle", ["findings"]) as Diagnosis;
}

export function parsePlan(text: string, source: string): Plan {
  const plan = parse(text, source, "a plan of unidle", ["options", "assumptions", "remedies"]) as Plan;
  // A saved plan may have been edited. unidle checks the rest of it.
  const isWhole = (option: Partial<Option> | null) => option?.offer && option.basis_s && option.basis_cost;
  if (!plan.options.every(isWhole)) {
    throw new Problem(`${source} has an option without its offer, time or cost. Make the plan again.`);
  }
  return plan;
}

export function parseSubmission(text: string, source: string): Submission {
  return parse(text, source, "a submission of unidle", ["warnings"]) as Submission;
}
