import { ApiError } from "./api.js";
import { make } from "./dom.js";
import { UNKNOWN, amount, counted, duration, minute, money, percent } from "./format.js";
import { periodQuery } from "./period.js";
import { SELECTION, address, addressOf, pick } from "./route.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./route.js").Route} Route
 * @typedef {{id: string | null, name: string | null, user: string | null, account: string | null,
 *   partition: string | null, kind: string | null, outcome: string | null, gpus: number | null,
 *   gpu_model: string | null, nodes: string | null, submit: string | null, start: string | null,
 *   end: string | null, wait_s: number | null, allocated_gpu_hours: number | null,
 *   gpu_hours: Record<string, number | null> | null, cost: number | null, kernel_percent: number | null}} Job
 * @typedef {{synthetic: boolean, window: import("./api.js").Span | null, currency: string, total: number,
 *   offset: number, jobs: Job[]}} Jobs
 */

const PAGE_ROWS = 50;
const BUCKETS = ["working", "underfilled", "stalled", "idle", "unmeasured"];
/** @type {Record<string, string>} */
const ORDERS = { allocated: "the largest first", idle: "the most idle first", start: "the latest first" };

/**
 * @param {import("./api.js").Visit} visit
 * @param {Record<string, string>} query
 * @returns {Promise<Jobs>} With none where the API finds none: a history of telemetry alone still has a ledger.
 */
export async function askJobs(visit, query) {
  try {
    return await (await visit.ask("jobs", query)).json();
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) {
      return { synthetic: false, window: null, currency: "", total: 0, offset: 0, jobs: [] };
    }
    throw error;
  }
}

/**
 * A link to the report of the job's account or user, or of the job inside its account.
 * @param {Job} job
 * @param {"account" | "user" | "job"} kind
 * @param {Route} route
 * @returns {Child}
 */
function linkTo(job, kind, route) {
  const name = kind === "job" ? job.id : job[kind];
  if (!name) {
    return UNKNOWN;
  }
  const above = kind === "job" ? { ...route, values: { ...route.values, account: job.account ?? "" } } : route;
  return make("a", { href: addressOf(above, kind, name), title: name }, name);
}

/**
 * @param {Job} job
 * @returns {HTMLElement}
 */
function bucketBar(job) {
  const bar = make("span", { class: "bar", role: "img" });
  const parts = [];
  for (const bucket of BUCKETS) {
    const share = (job.gpu_hours?.[bucket] ?? 0) / (job.allocated_gpu_hours ?? 0);
    if (share > 0.002) {
      bar.appendChild(make("i", { class: bucket })).style.flex = String(share);
      parts.push(`${bucket} ${percent(100 * share)}`);
    }
  }
  bar.title = parts.join(", ");
  return bar;
}

/**
 * @param {Job} job
 * @param {string} currency
 * @param {Route} route
 * @returns {HTMLElement}
 */
function jobRow(job, currency, route) {
  const text = (/** @type {Child[]} */ ...children) => make("td", { class: "text" }, ...children);
  const number = (/** @type {Child[]} */ ...children) => make("td", {}, ...children);
  const small = (/** @type {string | null} */ words) => make("small", { title: words }, words);
  const isMeasured = BUCKETS.some((bucket) => bucket !== "unmeasured" && (job.gpu_hours?.[bucket] ?? 0) > 0);
  return make(
    "tr",
    {},
    text(linkTo(job, "job", route), small(job.name)),
    text(linkTo(job, "account", route), make("small", {}, linkTo(job, "user", route))),
    text(minute(job.start), small(job.outcome)),
    number(amount(job.gpus), small(job.gpu_model)),
    number(duration(job.wait_s)),
    number(amount(job.allocated_gpu_hours)),
    number(amount(isMeasured ? (job.gpu_hours?.idle ?? null) : null)),
    number(money(job.cost, currency)),
    number(percent(job.kernel_percent)),
    number(bucketBar(job)),
  );
}

/**
 * The server sorts, since it has all the rows. So the headings that sort are links to the page of jobs.
 * @param {Jobs} jobs
 * @param {Route} route
 * @returns {HTMLElement}
 */
export function jobsTable({ jobs, currency }, route) {
  /** @type {(label: string, isText: boolean, sort?: string) => HTMLElement} */
  const heading = (label, isText, sort) =>
    make(
      "th",
      {
        scope: "col",
        class: isText ? "text" : null,
        "aria-sort": sort === (route.values.sort ?? "allocated") ? "descending" : null,
      },
      sort ? make("a", { href: address(route, { sort }, "jobs"), "data-focus": sort }, label) : label,
    );
  const headings = [
    heading("Job", true),
    heading("Account, user", true),
    heading("Start, UTC", true, "start"),
    heading("GPUs", false),
    heading("Wait", false),
    heading("GPU-hours", false, "allocated"),
    heading("Idle", false, "idle"),
    heading("Cost", false),
    heading("Kernel time", false),
    heading("Buckets", true),
  ];
  const rows = jobs.map((job) => jobRow(job, currency, route));
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...headings)), make("tbody", {}, ...rows));
  return make("div", { class: "scroll jobs" }, table);
}

/**
 * @param {Job} job
 * @param {Route} route
 * @returns {HTMLElement}
 */
export function jobFacts(job, route) {
  /** @type {[string, Child][]} */
  const facts = [
    ["Name", job.name],
    ["Account", linkTo(job, "account", route)],
    ["User", linkTo(job, "user", route)],
    ["Partition", job.partition],
    ["GPUs", amount(job.gpus) + (job.gpu_model ? ` \u00d7 ${job.gpu_model}` : "")],
    ["Nodes", job.nodes],
    ["Kind", job.kind],
    ["Wait", duration(job.wait_s)],
    ["Start, UTC", minute(job.start)],
    ["End, UTC", minute(job.end)],
    ["Outcome", job.outcome],
    ["Kernel time", percent(job.kernel_percent)],
  ];
  const items = facts.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value || UNKNOWN)));
  return make("dl", { class: "facts" }, ...items);
}

/**
 * @param {Jobs} jobs
 * @param {Route} route
 * @returns {HTMLElement}
 */
function pager({ total, offset, jobs }, route) {
  /** @type {(label: string, to: number, exists: boolean) => HTMLElement} */
  const step = (label, to, exists) => {
    const href = address(route, { offset: to > 0 ? String(to) : null });
    return exists
      ? make("a", { class: "control", href, "data-focus": label }, label)
      : make("span", { class: "control", "aria-disabled": "true" }, label);
  };
  const rows = jobs.length > 0 ? `${amount(offset + 1)} to ${amount(offset + jobs.length)}` : "None";
  return make(
    "nav",
    { class: "actions pager", "aria-label": "Pages of jobs" },
    make("span", { class: "note" }, `${rows} of ${amount(total)}`),
    step("Previous", Math.min(offset, total) - PAGE_ROWS, offset > 0),
    step("Next", offset + PAGE_ROWS, offset + jobs.length < total),
  );
}

/** @type {import("./main.js").Page} */
export const jobsPage = {
  label: "Jobs",
  waiting: "Listing the jobs",
  hasPeriod: true,
  hasSelection: true,

  async content(route, status, visit) {
    const query = { ...periodQuery(route, status), ...pick(route, [...SELECTION, "sort", "offset"]) };
    const jobs = await askJobs(visit, { ...query, limit: String(PAGE_ROWS) });
    if (jobs.total === 0) {
      throw new ApiError(404, "no job of this selection held a GPU in this period");
    }
    const scope = jobs.window ? `Jobs \u00b7 ${minute(jobs.window.from)} to ${minute(jobs.window.to)} UTC` : "Jobs";
    const keys = BUCKETS.map((bucket) => make("span", { class: "key" }, make("i", { class: bucket }), bucket));
    return make(
      "article",
      {},
      make("p", { class: "note" }, scope, " ", jobs.synthetic ? make("mark", {}, "Synthetic data") : null),
      make("h1", {}, `${counted(jobs.total, "run")} held GPUs, ${ORDERS[route.values.sort ?? "allocated"]}`),
      make("p", { class: "note" }, ...keys.flatMap((key) => [key, " "]), "Hours and cost are those inside the period."),
      jobsTable(jobs, route),
      pager(jobs, route),
    );
  },
};
