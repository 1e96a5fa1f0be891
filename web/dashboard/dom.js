// Text only ever reaches the page as text nodes and attribute values.

/** @typedef {Node | string | null} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | null>} attributes Those that are null are left out, as are such children.
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) {
      element.setAttribute(name, value);
    }
  }
  element.append(...children.filter((child) => child !== null));
  return element;
}

/**
 * An element of index.html.
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} id
 * @returns {HTMLInputElement}
 */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Replaces what an element holds. If that had the focus, its successor of the same data-focus gets it, or
 * else the element.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 * @returns {void}
 */
export function refill(parent, ...children) {
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && parent.contains(focused);
  parent.replaceChildren(...children);
  if (hadFocus) {
    const successor = parent.querySelector(`[data-focus="${focused.dataset.focus}"]`);
    (successor instanceof HTMLElement ? successor : parent).focus({ preventScroll: true });
  }
}

/**
 * @param {HTMLElement} form
 * @param {() => void} action
 * @returns {void}
 */
export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/**
 * What stands in for a page that has nothing to show.
 * @param {string} title
 * @param {string} text
 * @param {Child[]} actions
 * @returns {HTMLElement}
 */
export function notice(title, text, ...actions) {
  return make(
    "div",
    { class: "notice", role: "alert" },
    make("h1", {}, title),
    make("p", {}, text),
    make("div", { class: "actions" }, ...actions),
  );
}
