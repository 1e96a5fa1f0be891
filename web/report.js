"use strict";

/**
 * Compares two cells by their data-value where they have one, and otherwise as text.
 * @param {HTMLTableCellElement} a
 * @param {HTMLTableCellElement} b
 * @returns {number}
 */
function compareCells(a, b) {
  if (a.dataset.value !== undefined) {
    return Number(a.dataset.value) - Number(b.dataset.value);
  }
  return (a.textContent ?? "").localeCompare(b.textContent ?? "", undefined, { numeric: true });
}

/**
 * Sorts by the heading's column: numbers from the largest, text from A, and the other way on a second click.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} heading
 * @returns {void}
 */
function sortTable(table, heading) {
  const previous = heading.getAttribute("aria-sort");
  const ascending = previous === null ? heading.classList.contains("text") : previous === "descending";
  for (const other of table.querySelectorAll("th")) {
    other.removeAttribute("aria-sort");
  }
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const body = table.tBodies[0];
  const column = heading.cellIndex;
  body.append(...[...body.rows].sort((a, b) => (ascending ? 1 : -1) * compareCells(a.cells[column], b.cells[column])));
}

/** @returns {void} */
function switchTheme() {
  const root = document.documentElement;
  const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = current === "dark" ? "light" : "dark";
}

/**
 * The dashboard calls this too, on the reports that it fetches.
 * @param {ParentNode} root
 * @returns {void}
 */
function makeSortable(root) {
  for (const table of root.querySelectorAll("table")) {
    for (const heading of table.querySelectorAll("th")) {
      if (heading.querySelector("button") !== null) {
        heading.addEventListener("click", () => sortTable(table, heading));
      }
    }
  }
}

makeSortable(document);

const themeButton = document.getElementById("theme");
if (themeButton !== null) {
  themeButton.hidden = false;
  themeButton.addEventListener("click", switchTheme);
}

addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) {
    details.open = true;
  }
});
