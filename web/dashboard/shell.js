// What surrounds a page's content: tabs, period, breadcrumbs and the state of the collectors.

import { byId, inputById, make, onSubmit, refill } from "./dom.js";
import { counted, minute, sentence } from "./format.js";
import { PRESETS, periodDays } from "./period.js";
import { SELECTION, address, currentRoute, go, ownValues } from "./route.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./main.js").Page} Page
 * @typedef {import("./route.js").Route} Route
 */

/**
 * What each form last asked, so that its tab leads back to the answer.
 * @type {Map<string, Record<string, string>>}
 */
const questions = new Map();

/**
 * @param {Map<string, Page>} pages
 * @param {Route} route
 * @param {Status} status
 * @returns {void}
 */
export function showTabs(pages, route, status) {
  if (pages.get(route.page)?.question) {
    questions.set(route.page, ownValues(route));
  }
  const tabs = [...pages]
    .filter(([, page]) => !page.needsAllAccounts || status.accounts === null)
    .map(([name, page]) => {
      const current = name === route.page ? "page" : null;
      const href = address(route, questions.get(name) ?? {}, name);
      return make("a", { href, "aria-current": current, "data-focus": name }, page.label);
    });
  refill(byId("tabs"), ...tabs);
}

/**
 * @param {Page} page
 * @param {Route} route
 * @param {Status} status
 * @returns {void}
 */
export function showToolbar(page, route, { history }) {
  byId("toolbar").hidden = !page.hasPeriod || history === null;
  if (history === null) {
    return;
  }
  const preset = PRESETS.find(({ key }) => key === route.values.period);
  const hasDates = preset === undefined && Boolean(route.values.from ?? route.values.to);
  const links = PRESETS.map(({ key, label }) => {
    const href = address(route, { period: key, from: null, to: null });
    const current = !hasDates && key === (preset?.key ?? "") ? "true" : null;
    const title = key ? `The last ${label} of the history` : null;
    return make("a", { href, title, "aria-current": current, "data-focus": key }, label);
  });
  refill(byId("presets"), ...links);
  byId("dates").classList.toggle("chosen", hasDates);
  [inputById("from").value, inputById("to").value] = periodDays(route, history);
}

/**
 * @param {Page} page
 * @param {Route} route
 * @param {Status} status
 * @returns {void}
 */
export function showCrumbs(page, route, { accounts, revision }) {
  byId("selection").hidden = !page.hasSelection || revision === 0;
  const kinds = SELECTION.filter((kind) => route.values[kind]);
  const root = accounts === null ? "Cluster" : `Your share: ${accounts.join(", ")}`;
  const crumbs = [null, ...kinds].map((kind, depth) => {
    const label = kind === null ? [root] : [make("small", {}, kind), route.values[kind]];
    const href = address(route, Object.fromEntries(kinds.slice(depth).map((below) => [below, null])));
    return depth === kinds.length
      ? make("li", { "aria-current": "location", tabindex: "-1", "data-focus": String(depth) }, ...label)
      : make("li", {}, make("a", { href, "data-focus": String(depth) }, ...label));
  });
  refill(byId("crumbs"), make("ol", {}, ...crumbs));
}

/**
 * @param {Status} status
 * @returns {void}
 */
export function showStatus({ version, history, runs, collectors }) {
  const alerts = [];
  const items = [make("span", {}, `unidle ${version}`)];
  if (history !== null) {
    const size = runs === null ? "History" : counted(runs, "run");
    items.push(make("span", {}, `${size} from ${minute(history.from)} to ${minute(history.to)} UTC`));
  }
  for (const { name, last_success: success, error } of collectors) {
    const last = success === null ? "not read yet" : `last read at ${minute(success)} UTC`;
    const colour = error ? "idle" : success === null ? "down" : "working";
    items.push(make("span", {}, make("span", { class: "key" }, make("i", { class: colour })), `${name}: ${last}`));
    if (error) {
      alerts.push(make("p", {}, make("b", {}, `Collecting from ${name} fails`), ` (${last}). ${sentence(error)}`));
    }
  }
  byId("status").replaceChildren(...items);
  byId("alerts").replaceChildren(...alerts);
}

/** @returns {void} */
export function wireToolbar() {
  onSubmit(byId("dates"), () =>
    go(address(currentRoute(), { period: null, from: inputById("from").value, to: inputById("to").value })),
  );
  onSubmit(byId("find"), () => {
    const name = inputById("find-name");
    const cleared = Object.fromEntries(SELECTION.map((kind) => [kind, null]));
    go(address(currentRoute(), { ...cleared, [inputById("find-kind").value]: name.value.trim() }));
    name.value = "";
  });
}

/**
 * report.js switches the theme. This keeps the choice.
 * @returns {void}
 */
export function keepTheme() {
  const { dataset } = document.documentElement;
  try {
    const kept = localStorage.getItem("unidle theme");
    if (kept !== null) {
      dataset.theme = kept;
    }
    byId("theme").addEventListener("click", () => localStorage.setItem("unidle theme", dataset.theme ?? ""));
  } catch {
    // Storage is blocked.
  }
}
