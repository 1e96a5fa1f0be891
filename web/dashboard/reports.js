import { ApiError } from "./api.js";
import { make } from "./dom.js";

/**
 * Takes the content of a page that the server made with format=html, in which it has escaped all users' text.
 * @param {Response} response
 * @returns {Promise<HTMLElement>}
 */
export async function adoptReport(response) {
  const text = await response.text();
  // The page's own style and script are cut off first, as this page's policy would log them as faults.
  const markup = text.slice(text.indexOf("<main>"), text.lastIndexOf("</main>"));
  const main = new DOMParser().parseFromString(markup, "text/html").querySelector("main");
  if (main === null) {
    throw new ApiError(response.status, "the answer is not a report");
  }
  for (const element of main.querySelectorAll("#theme, footer")) {
    element.remove();
  }
  const report = make("article", {}, ...main.childNodes);
  makeSortable(report);
  return report;
}
