// The address after the # holds all that a page shows: #/PAGE?KEY=VALUE&...

/** @typedef {{page: string, values: Record<string, string>}} Route */

/** From the widest to the narrowest. */
export const SELECTION = ["account", "user", "job"];
const SHARED = ["period", "from", "to", ...SELECTION];

/** @returns {Route} */
export function currentRoute() {
  const [page, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const entries = [...new URLSearchParams(query.join("?"))].filter(([, value]) => value !== "");
  return { page: page || "overview", values: Object.fromEntries(entries) };
}

/**
 * @param {Route} route
 * @param {string[]} keys
 * @returns {Record<string, string>}
 */
export function pick(route, keys) {
  return Object.fromEntries(Object.entries(route.values).filter(([key]) => keys.includes(key)));
}

/**
 * All but the period and the selection.
 * @param {Route} route
 * @returns {Record<string, string>}
 */
export function ownValues(route) {
  return Object.fromEntries(Object.entries(route.values).filter(([key]) => !SHARED.includes(key)));
}

/**
 * The address of a page with the route's period and selection. The route's other values stay on its own page only.
 * @param {Route} route
 * @param {Record<string, string | null>} changes Null takes a value away.
 * @param {string} page
 * @returns {string}
 */
export function address(route, changes, page = route.page) {
  const values = { ...(page === route.page ? route.values : pick(route, SHARED)), offset: null, ...changes };
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(values)) {
    if (value) {
      query.set(key, value);
    }
  }
  return `#/${page}${String(query) && "?"}${query}`;
}

/**
 * The report of an account, a user or a job. What is selected above it stays, and what is below it goes.
 * @param {Route} route
 * @param {string} kind
 * @param {string} name
 * @returns {string}
 */
export function addressOf(route, kind, name) {
  const below = SELECTION.slice(SELECTION.indexOf(kind) + 1).map((key) => [key, null]);
  return address(route, { ...Object.fromEntries(below), [kind]: name }, "overview");
}

/**
 * Shows an address, even if it is the present one.
 * @param {string} target
 * @returns {void}
 */
export function go(target) {
  if (target === location.hash) {
    dispatchEvent(new HashChangeEvent("hashchange"));
  } else {
    location.hash = target;
  }
}
