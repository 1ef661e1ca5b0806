// Where the user is: `#/PAGE?NAME=VALUE`. Names are parameters and not parts of a path, so none can be misread as one.

import { redraw } from "./redraw.js";

/** @typedef {Record<string, string | number | bigint | null | undefined | false>} Parameters */
/** @typedef {{page: string, parameters: Record<string, string | undefined>}} Place */

/** @param {Parameters} parameters Those without a value are left out. */
export function encode(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value || value === 0 || value === 0n);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/** @returns {Place} */
export function here() {
  const [, page = "", query = ""] = /^#\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {string} page
 * @param {Parameters} parameters
 */
export function link(page, parameters = {}) {
  const query = encode(parameters);
  return `#/${page}${query && `?${query}`}`;
}

/**
 * Changes some parameters of this page, with no step in the browser's history.
 * @param {Parameters} changes
 */
export function adjust(changes) {
  const { page, parameters } = here();
  history.replaceState(null, "", link(page, { ...parameters, ...changes }));
  redraw();
}

window.addEventListener("hashchange", redraw);
