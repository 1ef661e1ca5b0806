// Buttons and fields. Most change a parameter of the page's address, so that a view can be passed on as a link.

/** @import { Page } from "../api.js" */
/** @import { Child } from "../core/dom.js" */
import { h } from "../core/dom.js";
import { DASH, number } from "../core/format.js";
import { adjust, here } from "../core/place.js";
import { icon } from "./icons.js";

/**
 * One with nothing to do stays in the tab order, so that reaching the last page does not drop the focus.
 * @param {Child} content
 * @param {(() => unknown) | false} action
 * @param {string} [label]
 */
export function button(content, action, label) {
  const props = { type: "button", "aria-label": label, "aria-disabled": String(!action), onclick: action || null };
  return h("button.button", props, content);
}

/**
 * @param {string} label
 * @param {string} name The parameter.
 */
export function searchField(label, name) {
  const oninput = (/** @type {Event} */ event) => adjust({ [name]: fieldOf(event).value, skip: null, from: null });
  const value = here().parameters[name] ?? "";
  return h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false", value, oninput });
}

/**
 * @param {string} label
 * @param {string} name The parameter.
 */
export function checkbox(label, name) {
  const onchange = (/** @type {Event} */ event) => {
    adjust({ [name]: fieldOf(event).checked && "1", skip: null, from: null });
  };
  return h("label.check", h("input", { type: "checkbox", checked: Boolean(here().parameters[name]), onchange }), label);
}

/** @param {Event} event */
export function fieldOf(event) {
  return /** @type {HTMLInputElement} */ (event.currentTarget);
}

/** @param {Page} page */
export function pager({ skip, size, total }) {
  if (total <= size && skip === 0) return null;
  const end = Math.min(skip + size, total);
  return h(
    "div.pager",
    h("span", `${number(skip + 1)}${DASH}${number(end)} of ${number(total)}`),
    button(icon("left"), skip > 0 && (() => adjust({ skip: Math.max(skip - size, 0) })), "Previous page"),
    button(icon("right"), end < total && (() => adjust({ skip: end })), "Next page"),
  );
}
