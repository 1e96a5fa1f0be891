import { make } from "./dom.js";
import { counted, sentence } from "./format.js";
import { askJobs, jobFacts, jobsTable } from "./jobs.js";
import { around, periodQuery } from "./period.js";
import { adoptReport } from "./reports.js";
import { SELECTION, address, addressOf, pick } from "./route.js";

/** @typedef {import("./route.js").Route} Route */

const LARGEST_JOBS = 5;

/**
 * @param {HTMLElement} report
 * @param {Route} route
 * @returns {void}
 */
function linkNames(report, route) {
  for (const kind of SELECTION) {
    for (const element of report.querySelectorAll(`[data-${kind}]`)) {
      const name = element.getAttribute(`data-${kind}`) ?? "";
      if (name !== route.values[kind]) {
        element.replaceChildren(make("a", { href: addressOf(route, kind, name) }, name));
      }
    }
  }
}

/**
 * A fix that `unidle simulate` tries can be tried on the What if page.
 * @param {HTMLElement} report
 * @param {Route} route
 * @returns {void}
 */
function linkTrials(report, route) {
  for (const lines of report.querySelectorAll(".findings pre")) {
    const flags = /^unidle simulate SOURCES (.*?)(?: --policy backfill)? {2}#/m.exec(lines.textContent ?? "")?.[1];
    if (flags !== undefined) {
      lines.after(make("p", {}, make("a", { href: address(route, { flags, run: "1" }, "what-if") }, "Try it here")));
    }
  }
}

/**
 * Puts the way down first: the table of accounts, or that of users where there is only one account.
 * @param {HTMLElement} report
 * @returns {Element | null} The section that it is in.
 */
function raiseGroups(report) {
  const accounts = report.querySelector("details[data-by=account]");
  const section = report.querySelector("details[data-by]")?.parentElement ?? null;
  if (section === null) {
    return null;
  }
  report.querySelector("section")?.after(section);
  if (accounts !== null && accounts.querySelectorAll("tbody tr").length > 1) {
    section.querySelector("h2")?.after(accounts);
    for (const details of section.querySelectorAll("details")) {
      details.open = details === accounts;
    }
  }
  return section;
}

/**
 * It fills in when the jobs come, so that the report need not wait for them.
 * @param {Promise<import("./jobs.js").Jobs>} asked
 * @param {Route} route
 * @returns {HTMLElement}
 */
function jobsSection(asked, route) {
  const title = make("h2", {}, route.values.job ? "Its runs" : "The largest jobs");
  const note = make("p", { class: "note" }, "Listing the jobs.");
  const section = make("section", { "aria-busy": "true" }, title, note);
  asked
    .then((jobs) => {
      const all = make("a", { href: address(route, {}, "jobs") }, `All ${counted(jobs.total, "run")}`);
      note.replaceWith(jobsTable(jobs, route), make("p", {}, jobs.total > jobs.jobs.length ? all : null));
      section.hidden = jobs.total === 0;
    })
    .catch((error) => (note.textContent = sentence(error.message)))
    .finally(() => section.removeAttribute("aria-busy"));
  return section;
}

/** @type {import("./main.js").Page} */
export const overview = {
  label: "Overview",
  waiting: "Adding up the GPU-hours",
  hasPeriod: true,
  hasSelection: true,

  async content(route, status, visit) {
    const query = { ...periodQuery(route, status), ...pick(route, SELECTION) };
    const largest = () => askJobs(visit, { ...query, limit: String(LARGEST_JOBS) });
    const runs = route.values.job ? await largest() : null;
    const run = runs?.total === 1 ? runs.jobs[0] : null;
    const narrowed = run !== null && runs?.window ? around(run, runs.window) : {};
    const report = await adoptReport(await visit.ask("ledger", { ...query, ...narrowed, format: "html" }));
    linkNames(report, route);
    if (status.accounts === null) {
      linkTrials(report, route);
    }
    if (run !== null) {
      report.querySelector("details[data-by]")?.parentElement?.remove();
      report.querySelector(".tiles, section")?.before(jobFacts(run, route));
    } else {
      const above = raiseGroups(report) ?? report.querySelector("section");
      above?.after(jobsSection(runs === null ? largest() : Promise.resolve(runs), route));
    }
    return report;
  },
};
