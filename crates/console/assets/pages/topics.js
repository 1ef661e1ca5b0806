// The topics that the user sees.

/** @import { Answers, Policy, TopicSummary } from "../api.js" */
/** @import { Place } from "../core/place.js" */
import { h } from "../core/dom.js";
import { poll } from "../core/feeds.js";
import { number, size, span } from "../core/format.js";
import { link } from "../core/place.js";
import { pager, searchField } from "../parts/controls.js";
import { conditionStatus } from "../parts/findings.js";
import { heading, tag } from "../parts/layout.js";
import { loaded, notice } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @param {Place["parameters"]} parameters */
export function topicsPage({ search, skip }) {
  const show = (/** @type {Answers["topics"]} */ { topics, page }) => {
    if (topics.length > 0) return [list(topics), pager(page)];
    if (search) return notice("empty", "No topic matches", "the search looks for a part of the name");
    return notice("empty", "No topics to show", "make one with `skidway topic create`, or ask for rights on one");
  };
  return [
    heading("Topics", { tools: searchField("Find a topic", "search") }),
    h("div.card", loaded(poll("topics", { search, skip }, 3000), show)),
  ];
}

/** @param {TopicSummary[]} topics */
function list(topics) {
  return table("Topics", topics, (it) => it.name, [
    ["Topic", (it) => [h("a.name", { href: link("topic", { name: it.name }) }, it.name), traits(it)], "wraps"],
    ["State", (it) => conditionStatus(it.condition)],
    ["Partitions", (it) => number(it.partitions), "number"],
    ["Replicas", (it) => it.replicas, "number"],
    ["Keeps", (it) => limits(it.policy)],
    ["Oldest record", (it) => span(it.oldest_ms), "number"],
    ["Writes", (it) => `${size(it.write_bytes_per_second)}/s`, "number"],
    ["On disks", (it) => size(it.disk_bytes), "number"],
    [
      "Worst case",
      (it) => (it.worst_case_bytes === null ? h("span.quiet", "unbounded") : size(it.worst_case_bytes)),
      "number",
    ],
  ]);
}

/** @param {TopicSummary} topic */
export function traits({ internal, policy }) {
  return [
    internal && "internal",
    policy.compacted && "compacted",
    policy.tiered && "tiered",
    policy.hold && "legal hold",
  ]
    .filter(Boolean)
    .map(tag);
}

/**
 * What removes records first, in a few words.
 * @param {Policy} policy
 */
export function limits({ retention_ms, max_ms, retention_bytes, compacted, hold }) {
  if (hold) return "everything";
  const age = Math.min(retention_ms ?? Infinity, max_ms ?? Infinity);
  const bounds = [age !== Infinity && span(age), retention_bytes !== null && size(retention_bytes)].filter(Boolean);
  if (!compacted) return bounds.join(" or ") || "everything";
  return `each key's latest${bounds.length > 0 ? `, up to ${bounds.join(" or ")}` : ""}`;
}
