// The audit log, newest first. The node words each entry's details as `skidway audit` does.

/** @import { Audit, Session } from "../api.js" */
/** @import { Place } from "../core/place.js" */
import { h } from "../core/dom.js";
import { poll } from "../core/feeds.js";
import { capitalized, DASH, number, time } from "../core/format.js";
import { link } from "../core/place.js";
import { button, checkbox, searchField } from "../parts/controls.js";
import { heading } from "../parts/layout.js";
import { loaded, notice } from "../parts/states.js";
import { table } from "../parts/table.js";
import { visible } from "../parts/text.js";

/** An event that is not listed goes by its name in the command line. */
const EVENTS = new Map([
  ["create", "Topic created"],
  ["alter", "Settings changed"],
  ["add_partitions", "Partitions added"],
  ["delete", "Topic deleted"],
  ["trim", "Partition trimmed"],
  ["erase", "Key erased"],
  ["elect", "Leader forced"],
  ["retention", "Records removed"],
  ["create_user", "User created"],
  ["set_password", "Password set"],
  ["remove_password", "Password removed"],
  ["delete_user", "User deleted"],
  ["grant", "Permissions granted"],
  ["revoke", "Permissions revoked"],
  ["recover_admin", "Administrator recovered"],
  ["logins", "Logins switched"],
  ["move", "Move ordered"],
  ["cancel_move", "Move cancelled"],
  ["set_replicas", "Replica count changed"],
  ["transfer_leader", "Leader transferred"],
  ["decommission", "Decommission ordered"],
  ["cancel_decommission", "Decommission cancelled"],
  ["controllers", "Controllers changed"],
  ["upgrade", "Upgrade finalized"],
]);
const DESTRUCTIVE = new Set(["delete", "trim", "erase", "elect"]);

/**
 * @param {Place["parameters"]} parameters
 * @param {Session} session
 */
export function auditPage({ topic, routine, from }, session) {
  const tools = [checkbox("Include what retention removed", "routine"), searchField("A topic's whole name", "topic")];
  const go = (/** @type {string | null} */ from) => () => location.assign(link("audit", { topic, routine, from }));
  const show = (/** @type {Audit} */ { entries, next, dropped_routine, dropped_other }) => {
    const dropped = BigInt(dropped_other) + (routine ? BigInt(dropped_routine) : 0n);
    const end =
      !next && dropped > 0n && h("span", `The log is bounded, and has dropped ${number(dropped)} older entries.`);
    const steps = (next || from) && [
      button("Newest", Boolean(from) && go(null)),
      button("Older", next !== null && go(next)),
    ];
    return [
      entries.length > 0
        ? list(entries)
        : notice("empty", "No entries", "changes to topics, settings and users are recorded here"),
      (end || steps) && h("div.pager", end, steps),
    ];
  };
  const content =
    topic || session.sees_cluster
      ? loaded(poll("audit", { topic, routine, from }, 3000), show)
      : notice(
          "lock",
          "Name a topic",
          "without a right on the cluster, you see the entries of the topics that you administer",
        );
  return [heading("Audit log", { tools }), h("div.card", content)];
}

/** @param {Audit["entries"]} entries */
function list(entries) {
  const title = (/** @type {string} */ event) => EVENTS.get(event) ?? capitalized(event.replaceAll("_", " "));
  return table("Audit log", entries, (it) => it.number, [
    ["No.", (it) => number(it.number), "number quiet"],
    ["Time", (it) => time(it.time), "quiet"],
    ["Event", (it) => h("strong", { class: DESTRUCTIVE.has(it.event) && "ink warning" }, title(it.event))],
    ["Topic", (it) => (it.topic ? h("a", { href: link("topic", { name: it.topic }) }, it.topic) : DASH), "wraps"],
    ["Details", (it) => visible(it.detail.replaceAll(" -> ", " → ")), "wraps prose"],
    ["By", (it) => (it.by ? visible(it.by) : "the cluster"), "quiet"],
  ]);
}
