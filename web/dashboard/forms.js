// A form's values live in the address. Its fields are named as the keys of the API's body are.

import { ApiError } from "./api.js";
import { make, onSubmit } from "./dom.js";
import { address, currentRoute, go, pick } from "./route.js";

/**
 * @typedef {import("./route.js").Route} Route
 * @typedef {{key: string, label: string, hint?: string, choices?: Record<string, string>, rows?: number}} Field
 *   `choices` maps values to labels, and the empty value is the default. `rows` makes it a text area.
 * @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control
 */

/**
 * @param {Field} field
 * @returns {HTMLElement}
 */
export function fieldOf({ key, label, hint, choices, rows }) {
  const typed = { name: key, placeholder: hint ?? null, spellcheck: "false", autocomplete: "off" };
  const options = Object.entries(choices ?? {}).map(([value, text]) => make("option", { value }, text));
  const text = rows ? make("textarea", { ...typed, rows: String(rows) }) : make("input", typed);
  const isWide = rows !== undefined || key === "flags";
  const control = choices ? make("select", { name: key }, ...options) : text;
  return make("label", { class: isWide ? "field wide" : "field" }, label, control);
}

/**
 * @param {HTMLFormElement} form
 * @returns {Control[]}
 */
function controlsOf(form) {
  return /** @type {Control[]} */ ([...form.querySelectorAll("[name]")]);
}

/**
 * Submitting it puts its values in the address, with run=1.
 * @param {string} title
 * @param {string} verb
 * @param {Node[]} parts
 * @returns {HTMLFormElement}
 */
export function questionForm(title, verb, ...parts) {
  const clear = make("button", { type: "button", class: "control" }, "Start again");
  const actions = make("div", { class: "actions" }, make("button", { class: "control primary" }, verb), clear);
  const form = make("form", { class: "question" }, make("h2", {}, title), ...parts, actions);
  /** @type {(value: (control: Control) => string | null, run: string | null) => void} */
  const show = (value, run) => {
    const values = Object.fromEntries(controlsOf(form).map((control) => [control.name, value(control)]));
    go(address(currentRoute(), { ...values, run }));
  };
  onSubmit(form, () => show((control) => (control.closest("[hidden]") ? null : control.value.trim()), "1"));
  clear.addEventListener("click", () => {
    delete form.dataset.filled;
    show(() => null, null);
  });
  return form;
}

/**
 * Fills a form from the route, unless the route's values are those that it was last filled with: a change of period
 * must not wipe what is being typed.
 * @param {HTMLFormElement} form
 * @param {Route} route
 * @param {Record<string, string>} defaults
 * @returns {void}
 */
export function fill(form, route, defaults = {}) {
  const controls = controlsOf(form);
  const values = controls.map(({ name }) => route.values[name] ?? defaults[name] ?? "");
  if (form.dataset.filled !== JSON.stringify(values)) {
    form.dataset.filled = JSON.stringify(values);
    controls.forEach((control, index) => (control.value = values[index]));
  }
}

/**
 * Reads flags as a command line has them: `--a 1 --b=2 --c`.
 * @param {string} text
 * @returns {[string, string | true][]}
 */
function parseFlags(text) {
  return text
    .trim()
    .split(/\s+(?=--)/)
    .filter((part) => part !== "")
    .map((part) => {
      const match = /^--([\w-]+)(?:[=\s]\s*(.*))?$/s.exec(part);
      if (match === null) {
        throw new ApiError(400, `"${part}" is not a flag; write --name VALUE`);
      }
      return [match[1].replaceAll("-", "_"), match[2]?.replace(/^(["'])(.*)\1$/s, "$2") ?? true];
    });
}

/**
 * The body of a request: `fixed`, the route's values of the fields, and its further flags.
 * @param {Route} route
 * @param {Field[]} fields
 * @param {Record<string, unknown>} fixed
 * @returns {object}
 */
export function bodyOf(route, fields, fixed) {
  const given = { ...pick(route, fields.map(({ key }) => key)), ...fixed };
  /** @type {Map<string, unknown>} */
  const more = new Map();
  for (const [key, value] of parseFlags(route.values.flags ?? "")) {
    if (Object.hasOwn(given, key)) {
      throw new ApiError(400, `--${key.replaceAll("_", "-")} is already set above`);
    }
    more.set(key, more.has(key) ? [more.get(key), value].flat() : value);
  }
  return { ...given, ...Object.fromEntries(more) };
}
