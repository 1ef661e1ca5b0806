// Line drawings on a grid of 20. They only ever stand beside words that say the same.

import { h } from "../core/dom.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15Z";
const PATHS = {
  good: `${RING}M6.8 10.2l2.2 2.2 4.2-4.6`,
  warning: "M10 3 2.5 16.5h15L10 3ZM10 8.3v3.5M10 14.1v.1",
  bad: `${RING}M10 6.2v4.6M10 13.5v.1`,
  lock: "M4.5 9h11v8h-11V9ZM7 9V6a3 3 0 0 1 6 0v3",
  empty: "M3 11l2.5-7h9l2.5 7v5H3v-5Zm0 0h4l1 2h4l1-2h4",
  theme: `${RING}M10 2.5v15M10 6.5l3-3M10 10.5l5.4-5.4M10 14.5l7-7`,
  left: "M12 5l-5 5 5 5",
  right: "M8 5l5 5-5 5",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
}
