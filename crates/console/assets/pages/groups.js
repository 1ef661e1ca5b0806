// The consumer groups that the user sees.

/** @import { Answers, Exact, GroupSummary } from "../api.js" */
/** @import { Place } from "../core/place.js" */
import { h } from "../core/dom.js";
import { poll } from "../core/feeds.js";
import { capitalized, DASH, number, percent, span } from "../core/format.js";
import { link } from "../core/place.js";
import { pager, searchField } from "../parts/controls.js";
import { heading, status } from "../parts/layout.js";
import { loaded, notice } from "../parts/states.js";
import { table } from "../parts/table.js";
import { visible } from "../parts/text.js";

export const PROTOCOLS = { grpc: "gRPC", kafka: "Kafka" };
const TONES = /** @type {const} */ ({ stable: "good", rebalancing: "warning", empty: "neutral" });

/** @param {Place["parameters"]} parameters */
export function groupsPage({ search, skip }) {
  const show = (/** @type {Answers["groups"]} */ { groups, page }) => {
    if (groups.length > 0) return [list(groups), pager(page)];
    if (search) return notice("empty", "No group matches", "the search looks for a part of the name");
    return notice(
      "empty",
      "No groups to show",
      "a group appears when a consumer joins it, as with `skidway consume TOPIC -g GROUP`",
    );
  };
  return [
    heading("Groups", { tools: searchField("Find a group", "search") }),
    h("div.card", loaded(poll("groups", { search, skip }, 3000), show)),
  ];
}

/** @param {GroupSummary[]} groups */
function list(groups) {
  return table("Groups", groups, (it) => it.name, [
    ["Group", (it) => h("a.name", { href: link("group", { name: it.name }) }, visible(it.name)), "wraps"],
    ["State", groupStatus],
    ["Protocol", (it) => (it.protocol ? PROTOCOLS[it.protocol] : DASH), "quiet"],
    ["Members", (it) => number(it.members), "number"],
    ["Topics", topicLinks, "wraps"],
    ["Lag in records", lagBars(groups), "number fill"],
    ["Lag in time", lagTime, "number"],
  ]);
}

/** @param {GroupSummary} group */
export function groupStatus({ state }) {
  return status(TONES[state], state === "empty" ? "No members" : capitalized(state));
}

/** @param {GroupSummary} group */
function topicLinks({ topics, topic_count }) {
  const links = topics.map((name, index) => [
    index > 0 && ", ",
    h("a", { href: link("topic", { name }) }, visible(name)),
  ]);
  return [links, topic_count > topics.length && ` and ${number(topic_count - topics.length)} more`];
}

/**
 * A cell for each row's lag, with a bar that compares it to the greatest.
 * @param {{lag: Exact | null}[]} rows
 */
export function lagBars(rows) {
  const most = Math.max(...rows.map(({ lag }) => Number(lag)));
  return (/** @type {{lag: Exact | null}} */ { lag }) => {
    return h(
      "div.lag",
      h("div.meter", h("span", { style: { width: percent(Number(lag), most) } })),
      h("span", number(lag)),
    );
  };
}

/** @param {{lag_ms: number | null}} row */
export function lagTime({ lag_ms }) {
  return lag_ms === 0 ? "0" : span(lag_ms);
}
