// What is wrong, in the node's own words.

/** @import { Condition, Findings } from "../api.js" */
import { h } from "../core/dom.js";
import { capitalized, number } from "../core/format.js";
import { link } from "../core/place.js";
import { icon } from "./icons.js";
import { status } from "./layout.js";
import { message } from "./text.js";

/** The kinds whose own words do not make a title. */
const TITLES = new Map([
  ["under_replicated", "Under-replicated"],
  ["under_min_isr", "Below the minimum ISR"],
  ["no_controller", "No active controller"],
]);

/**
 * @param {Findings[]} problems
 * @param {Findings[]} warnings
 */
export function findings(problems, warnings) {
  return h("ul.findings", [problems.map((it) => kind(it, "bad")), warnings.map((it) => kind(it, "warning"))]);
}

/**
 * @param {Findings} alike
 * @param {"bad" | "warning"} tone
 */
function kind({ kind, count, first }, tone) {
  const title = TITLES.get(kind) ?? capitalized(kind.replaceAll("_", " "));
  const lines = first.map(({ topic, message: text }) => {
    // A message may also begin with a setting or with a partition's name, which stay as they are.
    if (!topic || !text.startsWith(topic)) return h("p", message(text.replace(/^[a-z]+ /, capitalized)));
    return h("p", h("a", { href: link("topic", { name: topic }) }, topic), message(text.slice(topic.length)));
  });
  const rest = count > first.length && h("p", `and ${number(count - first.length)} more`);
  const head = h("h3", title, count > 1 && h("span.count", number(count)));
  return h("li", { key: kind, class: tone }, icon(tone), h("div", head, lines, rest));
}

/**
 * The worst that can be said of some partitions.
 * @param {Condition} condition
 */
export function conditionStatus({ offline, under_minimum, under_replicated }) {
  if (offline) return status("bad", `${number(offline)} without a leader`);
  if (under_minimum) return status("bad", `${number(under_minimum)} below the minimum ISR`);
  return under_replicated
    ? status("warning", `${number(under_replicated)} under-replicated`)
    : status("good", "In sync");
}
