import { make } from "./dom.js";
import { bodyOf, fieldOf, fill, questionForm } from "./forms.js";
import { periodQuery } from "./period.js";
import { adoptReport } from "./reports.js";
import { address } from "./route.js";

/** @type {import("./forms.js").Field[]} */
const LEVERS = [
  {
    key: "policy",
    label: "Scheduler",
    choices: { "": "Backfill and unidle", backfill: "Backfill", unidle: "unidle", fifo: "First in, first out" },
  },
  { key: "reclaim_idle", label: "Reclaim GPUs idle for", hint: "such as 1h" },
  {
    key: "share",
    label: "Share under-used GPUs",
    choices: { "": "No", "time-slicing": "By time-slicing", mps: "By MPS", mig: "By MIG" },
  },
  { key: "pool", label: "Partitions", choices: { "": "As they are", shared: "One shared pool" } },
  { key: "quotas", label: "QOS limits", choices: { "": "As they are", drop: "Dropped" } },
  { key: "checkpoint_cost", label: "Preempt; a checkpoint takes", hint: "such as 2m" },
  { key: "fair_share", label: "Fair share", choices: { "": "None", account: "By account", user: "By user" } },
  { key: "reserve_cpus", label: "CPUs kept for each free GPU", hint: "such as 4" },
  { key: "add_nodes", label: "Add nodes", hint: "such as 4x8:h100" },
  { key: "remove_nodes", label: "Remove nodes", hint: "a count or a host list" },
];

/** @type {{title: string, text: string, values: Record<string, string>}[]} */
const IDEAS = [
  {
    title: "Take back idle GPUs",
    text: "Compare reclaiming after 30 minutes, 2 hours and 8 hours.",
    values: { flags: "--vary reclaim-idle=30m,2h,8h" },
  },
  { title: "Pool the partitions", text: "Let every GPU job use every node.", values: { pool: "shared" } },
  { title: "Share the cards", text: "Put under-used one-GPU jobs together under MPS.", values: { share: "mps" } },
  {
    title: "Preempt and consolidate",
    text: "Move small jobs so that large ones fit, at 2 minutes a checkpoint.",
    values: { policy: "unidle", checkpoint_cost: "2m" },
  },
];

const form = questionForm(
  "What if the cluster were run differently?",
  "Replay the period",
  make("p", { class: "note" }, "All the cluster's jobs are replayed with these changes. Every figure is an estimate."),
  make(
    "div",
    { class: "fields" },
    ...LEVERS.map(fieldOf),
    fieldOf({ key: "flags", label: "Other flags of unidle simulate", hint: "such as --tight-limits 2 --whole-nodes" }),
  ),
);

/** @type {import("./main.js").Page} */
export const whatIf = {
  label: "What if",
  waiting: "Replaying the period",
  hasPeriod: true,
  needsAllAccounts: true,

  question(route) {
    fill(form, route);
    return form;
  },

  async content(route, status, visit) {
    if (route.values.run) {
      const body = bodyOf(route, LEVERS, periodQuery(route, status));
      return adoptReport(await visit.ask("simulate", { format: "html" }, body));
    }
    const ideas = IDEAS.map(({ title, text, values }) =>
      make("a", { href: address(route, { ...values, run: "1" }) }, make("b", {}, title), make("span", {}, text)),
    );
    return make("section", {}, make("h2", {}, "Or start from one of these"), make("div", { class: "ideas" }, ...ideas));
  },
};
