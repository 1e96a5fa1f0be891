// Figures read as they do in the reports. Unknown is a dash, never zero.

export const UNKNOWN = "\u2013";

/**
 * @param {number | null} value
 * @returns {string}
 */
export function amount(value) {
  if (value === null) {
    return UNKNOWN;
  }
  const digits = value < 0.995 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: value < 99.95 ? 1 : 0 };
  return value < 1e-9 ? "0" : value.toLocaleString("en-US", digits);
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number | null} value
 * @param {string} currency
 * @returns {string}
 */
export function money(value, currency) {
  if (value === null) {
    return UNKNOWN;
  }
  const number = value > 1e-9 && value < 99.995 ? value.toFixed(2) : amount(value);
  return currency === "USD" ? `$${number}` : `${number} ${currency}`;
}

/**
 * @param {number | null} value
 * @returns {string}
 */
export function percent(value) {
  return value === null ? UNKNOWN : `${value.toFixed(value > 0 && value < 9.95 ? 1 : 0)}%`;
}

/**
 * @param {number | null} seconds
 * @returns {string}
 */
export function duration(seconds) {
  if (seconds === null) {
    return UNKNOWN;
  }
  if (seconds < 7200) {
    return seconds < 120 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;
  }
  return seconds < 172800 ? `${amount(seconds / 3600)} h` : `${amount(seconds / 86400)} days`;
}

/**
 * To the minute, in UTC.
 * @param {string | null} time
 * @returns {string}
 */
export function minute(time) {
  return time === null ? UNKNOWN : time.slice(0, 16).replace("T", " ");
}

/**
 * The API's causes have no capital and no full stop.
 * @param {string} cause
 * @returns {string}
 */
export function sentence(cause) {
  const capital = /^[a-z]+ /.test(cause) ? cause[0].toUpperCase() + cause.slice(1) : cause;
  return /[.?]$/.test(capital) ? capital : `${capital}.`;
}
