// What stands in for data that is on its way, missing or refused.

/** @import { Child } from "../core/dom.js" */
/** @import { Feed } from "../core/feeds.js" */
/** @import { Failure } from "../core/request.js" */
/** @import { Icon } from "./icons.js" */
import { h } from "../core/dom.js";
import { capitalized, time } from "../core/format.js";
import { icon } from "./icons.js";
import { message } from "./text.js";

/** @type {Record<number, [Icon, string] | undefined>} */
const FAILURES = {
  400: ["warning", "That cannot be looked up"],
  401: ["lock", "Reload the page to log in again"],
  403: ["lock", "Not allowed"],
  404: ["empty", "Not found"],
};

/**
 * @param {Icon} picture
 * @param {string} title
 * @param {string} text
 * @param {Child} more
 */
export function notice(picture, title, text, more = null) {
  const sentence = `${capitalized(text).replace(/\.$/, "")}.`;
  return h("div.notice", icon(picture), h("p.notice-title", title), h("p", message(sentence)), more);
}

/** @param {Failure} error */
export function failed(error) {
  const [picture, title] = FAILURES[error.status] ?? ["warning", "No answer yet; trying again"];
  return notice(picture, title, error.message);
}

export function loading() {
  return h("div.loading", { role: "status", "aria-label": "Loading" }, h("span"), h("span"), h("span"));
}

/**
 * A feed's data, or why there is none. The banner already speaks for a node that is silent.
 * @template T
 * @param {Feed<T>} feed
 * @param {(data: T) => Child} show
 * @returns {Child}
 */
export function loaded(feed, show) {
  const { data, error } = feed;
  if (data === undefined) return error ? failed(error) : loading();
  const isBehind = error !== undefined && error.status !== 0;
  const warning = isBehind && h("p.remark.warning", `This is as of ${time(feed.time)}: `, message(error.message));
  return h("div.loaded", { "aria-busy": String(feed.isOutdated) }, warning, show(data));
}
