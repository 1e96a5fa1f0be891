// The client of api/v1. Addresses are relative, so a proxy may put the dashboard under any path.

/**
 * @typedef {{from: string, to: string}} Span
 * @typedef {{name: string, last_success: string | null, error: string | null}} Collector
 * @typedef {{version: string, revision: number, history: Span | null, runs: number | null, accounts: string[] | null,
 *   collectors: Collector[]}} Status
 */

const TOKEN_KEY = `unidle token ${location.pathname}`;
const RETRIES = 3;

export class ApiError extends Error {
  /**
   * @param {number} status 0 where no answer came.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {string | null} */
let token = null;
try {
  token = sessionStorage.getItem(TOKEN_KEY);
} catch {
  // Storage is blocked, so a token lasts until the page is loaded again.
}

/** @returns {boolean} */
export function hasToken() {
  return token !== null;
}

/**
 * @param {string | null} value
 * @returns {void}
 */
export function setToken(value) {
  token = value;
  try {
    if (value === null) {
      sessionStorage.removeItem(TOKEN_KEY);
    } else {
      sessionStorage.setItem(TOKEN_KEY, value);
    }
  } catch {
    // As above.
  }
}

/**
 * @param {Response} response
 * @returns {Promise<ApiError>}
 */
async function errorOf(response) {
  const body = await response.json().catch(() => null); // A proxy's errors are not JSON.
  return new ApiError(response.status, body?.error?.message ?? `the server answered with status ${response.status}`);
}

/** The requests behind one page. They end together when the user moves on. */
export class Visit {
  #controller = new AbortController();
  /** The oldest revision of the store that an answer was from. */
  revision = Infinity;

  /** @returns {boolean} */
  get isOver() {
    return this.#controller.signal.aborted;
  }

  /** @returns {void} */
  end() {
    this.#controller.abort();
  }

  /**
   * A GET, or with a body a POST. It tries again a few times while the server is busy.
   * @param {string} route
   * @param {Record<string, string>} query
   * @param {object} [body]
   * @returns {Promise<Response>}
   */
  async ask(route, query = {}, body = undefined) {
    const search = String(new URLSearchParams(query)).replaceAll("+", "%20");
    for (let attempt = 0; ; ++attempt) {
      const response = await fetch(`api/v1/${route}${search && "?"}${search}`, {
        method: body === undefined ? "GET" : "POST",
        headers: {
          ...(token === null ? {} : { Authorization: `Bearer ${token}` }),
          ...(body === undefined ? {} : { "Content-Type": "application/json" }),
        },
        body: JSON.stringify(body),
        cache: "no-store",
        signal: this.#controller.signal,
      }).catch(() => {
        throw new ApiError(0, "the server cannot be reached");
      });
      if (response.ok) {
        this.revision = Math.min(this.revision, Number(response.headers.get("Unidle-Revision") ?? Infinity));
        return response;
      }
      if (response.status !== 503 || attempt === RETRIES) {
        throw await errorOf(response);
      }
      await new Promise((resolve) => setTimeout(resolve, 1000 * (Number(response.headers.get("Retry-After")) || 1)));
    }
  }

  /** @returns {Promise<Status>} */
  async status() {
    return (await this.ask("status")).json();
  }
}
