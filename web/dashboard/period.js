import { ApiError } from "./api.js";
import { minute } from "./format.js";

/**
 * @typedef {import("./api.js").Span} Span
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./route.js").Route} Route
 */

const SECOND_MS = 1000;
const HOUR_MS = 3600 * SECOND_MS;
const DAY_MS = 24 * HOUR_MS;

export const PRESETS = [
  { key: "24h", label: "24 hours", days: 1 },
  { key: "7d", label: "7 days", days: 7 },
  { key: "30d", label: "30 days", days: 30 },
  { key: "90d", label: "90 days", days: 90 },
  { key: "", label: "All", days: Infinity },
];

/**
 * @param {number} time
 * @returns {string}
 */
function stamp(time) {
  return `${new Date(time).toISOString().slice(0, 19)}Z`;
}

/**
 * The ends of the route's period, within the history. `from` and `to` in an address are whole days, both included.
 * @param {Route} route
 * @param {Span} history
 * @param {boolean} isLive
 * @returns {{from: number, to: number}} NaN for a date that is none.
 */
function endsOf(route, history, isLive) {
  const [first, last] = [Date.parse(history.from), Date.parse(history.to)];
  const { period, from, to } = route.values;
  const preset = PRESETS.find(({ key }) => key === period);
  if (preset !== undefined) {
    // Where the end moves each minute, a start on the hour lets everyone share one answer.
    const start = last - preset.days * DAY_MS;
    return { from: Math.max(first, isLive ? start - (start % HOUR_MS) : start), to: last };
  }
  return {
    from: from ? Math.max(first, Date.parse(`${from}T00:00:00Z`)) : first,
    to: to ? Math.min(last, Date.parse(`${to}T00:00:00Z`) + DAY_MS) : last,
  };
}

/**
 * The API's `from` and `to`. Time outside the history is never asked for, since it would count as free.
 * @param {Route} route
 * @param {Status} status
 * @returns {Record<string, string>}
 */
export function periodQuery(route, { history, collectors }) {
  if (history === null) {
    return {};
  }
  const { from, to } = endsOf(route, history, collectors.length > 0);
  if (Number.isNaN(from + to) || route.values.from > route.values.to) {
    throw new ApiError(400, "the period must be two dates, the earlier one first");
  }
  if (from >= to) {
    throw new ApiError(404, `the history is of ${minute(history.from)} to ${minute(history.to)} UTC`);
  }
  return inside(from, to, history);
}

/**
 * @param {number} from
 * @param {number} to
 * @param {Span} span
 * @returns {Record<string, string>} The API's `from` and `to`, where they are inside the span.
 */
function inside(from, to, span) {
  return {
    ...(from > Date.parse(span.from) ? { from: stamp(from) } : {}),
    ...(to < Date.parse(span.to) ? { to: stamp(to) } : {}),
  };
}

/**
 * Narrows a period to one run, from its submission, so that the run fills the charts. It loses none of its hours.
 * @param {import("./jobs.js").Job} job
 * @param {Span} period
 * @returns {Record<string, string>} The API's `from` and `to`, where they are inside the period.
 */
export function around(job, period) {
  const from = Math.min(Date.parse(job.submit ?? job.start ?? ""), Date.parse(job.start ?? ""));
  const to = Date.parse(job.end ?? "") + SECOND_MS; // The API may have cut a fraction off.
  return inside(from, to, period);
}

/**
 * The first and last day of the period, for the date fields.
 * @param {Route} route
 * @param {Span} history
 * @returns {[string, string]}
 */
export function periodDays(route, history) {
  const { from, to } = endsOf(route, history, false);
  const day = (/** @type {number} */ time) => (Number.isNaN(time) ? "" : new Date(time).toISOString().slice(0, 10));
  return [route.values.from ?? day(from), route.values.to ?? day(to - 1)];
}
