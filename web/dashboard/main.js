import { ApiError, Visit, hasToken, setToken } from "./api.js";
import { byId, inputById, make, notice, onSubmit, refill } from "./dom.js";
import { sentence } from "./format.js";
import { jobsPage } from "./jobs.js";
import { overview } from "./overview.js";
import { plan } from "./plan.js";
import { SELECTION, address, currentRoute } from "./route.js";
import { keepTheme, showCrumbs, showStatus, showTabs, showToolbar, wireToolbar } from "./shell.js";
import { whatIf } from "./what_if.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./route.js").Route} Route
 *
 * @typedef {object} Page
 * @property {string} label
 * @property {string} waiting What is said while its content is awaited.
 * @property {boolean} [hasPeriod]
 * @property {boolean} [hasSelection]
 * @property {boolean} [needsAllAccounts]
 * @property {(route: Route) => HTMLElement} [question] Its form, which is one element for good.
 * @property {(route: Route, status: Status, visit: Visit) => Promise<HTMLElement>} content
 */

const POLL_MS = 30_000;
const PAGES = new Map([
  ["overview", overview],
  ["jobs", jobsPage],
  ["what-if", whatIf],
  ["plan", plan],
]);

let visit = new Visit();
/** @type {Route | null} */
let shown = null;

/**
 * @param {string} fault
 * @returns {void}
 */
function askForToken(fault) {
  visit.end();
  setToken(null);
  shown = null;
  document.title = "unidle";
  for (const id of ["tabs", "content", "crumbs", "status", "alerts"]) {
    byId(id).replaceChildren();
  }
  for (const id of ["workspace", "forget", "refresh"]) {
    byId(id).hidden = true;
  }
  byId("sign-in").hidden = false;
  byId("token-fault").textContent = fault;
  byId("token").focus();
}

/**
 * @param {unknown} error
 * @param {Route} route
 * @returns {HTMLElement}
 */
function faultNotice(error, route) {
  const status = error instanceof ApiError ? error.status : 0;
  const text = sentence(error instanceof Error ? error.message : String(error));
  if (status === 404) {
    const { period, from, to } = route.values;
    const href = address(route, { period: null, from: null, to: null });
    const widen = (period ?? from ?? to) ? make("a", { class: "control", href }, "Look in all of the history") : null;
    return notice("Nothing to show", text, widen);
  }
  if (status >= 400 && status < 500) {
    return notice("That cannot be answered", text);
  }
  const again = make("button", { type: "button", class: "control" }, "Try again");
  again.addEventListener("click", show);
  return notice("Something failed", text, again);
}

/**
 * @param {Status} status
 * @returns {HTMLElement}
 */
function emptyNotice(status) {
  const remedy =
    status.collectors.length > 0
      ? "It will appear once the live sources have given some."
      : "Give unidle serve some exports, or --slurm, --kubernetes or --prometheus.";
  return notice("No history yet", remedy);
}

/**
 * Draws all but the content, and gives that.
 * @param {Page} page
 * @param {Route} route
 * @param {Visit} own
 * @returns {Promise<HTMLElement>}
 */
async function load(page, route, own) {
  const status = await own.status();
  own.revision = status.revision;
  byId("sign-in").hidden = true;
  byId("workspace").hidden = false;
  byId("forget").hidden = !hasToken();
  showTabs(PAGES, route, status);
  showToolbar(page, route, status);
  showCrumbs(page, route, status);
  showStatus(status);
  const isDenied = page.needsAllAccounts && status.accounts !== null;
  const question = isDenied ? null : (page.question?.(route) ?? null);
  if (byId("question").firstChild !== question) {
    byId("question").replaceChildren(...(question === null ? [] : [question]));
  }
  if (isDenied) {
    return notice("Not with this token", "A replay is of everyone's jobs, and this token sees only some accounts.");
  }
  // A store with no history may still hold a snapshot, so it is asked all the same.
  return page.content(route, status, own).catch((error) => {
    if (error.status === 404 && status.history === null && !SELECTION.some((kind) => route.values[kind])) {
      return emptyNotice(status);
    }
    throw error;
  });
}

/**
 * Brings new content into view: an answer below its form, and anything else from its top.
 * @param {Page} page
 * @param {Route} route
 * @returns {void}
 */
function reveal(page, route) {
  if (page.question && route.values.run) {
    const below = byId("content").getBoundingClientRect().top - innerHeight / 2;
    scrollBy(0, Math.max(below, 0));
  } else if (JSON.stringify(route) !== JSON.stringify(shown)) {
    scrollTo(0, 0);
  }
}

/** @returns {Promise<void>} */
async function show() {
  visit.end();
  const own = new Visit();
  visit = own;
  const asked = currentRoute();
  const route = PAGES.has(asked.page) ? asked : { ...asked, page: "overview" };
  const page = PAGES.get(route.page) ?? overview;
  const selection = page.hasSelection ? SELECTION.flatMap((kind) => route.values[kind] ?? []).reverse() : [];
  document.title = [...selection, page.label, "unidle"].join(" \u00b7 ");
  byId("refresh").hidden = true;
  byId("content").setAttribute("aria-busy", "true");
  byId("progress").textContent = page.waiting;
  let content;
  try {
    content = await load(page, route, own);
  } catch (error) {
    if (!own.isOver && error instanceof ApiError && error.status === 401) {
      askForToken(hasToken() ? "The server does not know that token." : "");
    }
    content = faultNotice(error, route);
  }
  if (own.isOver) {
    return;
  }
  byId("sign-in").hidden = true;
  byId("workspace").hidden = false;
  refill(byId("content"), content);
  byId("content").setAttribute("aria-busy", "false");
  byId("progress").textContent = "";
  reveal(page, route);
  shown = route;
}

/**
 * Keeps the collectors' state current. Figures never change under the reader: newer ones are offered.
 * @returns {Promise<void>}
 */
async function poll() {
  if (document.hidden || shown === null || byId("content").getAttribute("aria-busy") === "true") {
    return;
  }
  const own = visit;
  const status = await new Visit().status().catch(() => null);
  if (own.isOver) {
    return;
  }
  if (status === null) {
    byId("alerts").replaceChildren(make("p", {}, "The server no longer answers, so this page may be out of date."));
    return;
  }
  showStatus(status);
  byId("refresh").hidden = !PAGES.get(shown.page)?.hasPeriod || status.revision === own.revision;
}

onSubmit(byId("sign-in"), () => {
  const token = inputById("token").value.trim();
  inputById("token").value = "";
  if (/^[!-~]+$/.test(token)) {
    byId("token-fault").textContent = "";
    setToken(token);
    show();
  } else {
    askForToken("A token is one word, of plain ASCII characters.");
  }
});
byId("forget").addEventListener("click", () => askForToken(""));
byId("refresh").addEventListener("click", show);
addEventListener("hashchange", show);
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
keepTheme();
wireToolbar();
show();
