// One consumer group: its members, and how far it is in each partition.

/** @import { Group, GroupPartition } from "../api.js" */
/** @import { Place } from "../core/place.js" */
import { h } from "../core/dom.js";
import { poll } from "../core/feeds.js";
import { counted, DASH, number } from "../core/format.js";
import { link } from "../core/place.js";
import { checkbox, pager } from "../parts/controls.js";
import { card, figures, heading } from "../parts/layout.js";
import { loaded, notice } from "../parts/states.js";
import { table } from "../parts/table.js";
import { visible } from "../parts/text.js";
import { groupStatus, lagBars, lagTime, PROTOCOLS } from "./groups.js";

/** @param {Place["parameters"]} parameters */
export function groupPage({ name = "", skip, by_lag }) {
  const feed = poll("group", { name, skip, by_lag }, 2000);
  return [
    heading(visible(name), { above: h("a", { href: link("groups") }, "Groups") }),
    h("div.card", loaded(feed, glance)),
    feed.data && [partitionsCard(feed.data), membersCard(feed.data)],
  ];
}

/** @param {Group} group */
function glance({ group, coordinator, page }) {
  return figures([
    { label: "Members", value: number(group.members), note: groupStatus(group) },
    { label: "Lag in records", value: number(group.lag), note: `Over ${counted(page.total, "partition")}` },
    { label: "Lag in time", value: lagTime(group), note: "The age of the oldest unread record" },
    {
      label: "Coordinator",
      value: `Broker ${coordinator}`,
      note: group.protocol && `Over ${PROTOCOLS[group.protocol]}`,
    },
  ]);
}

/** @param {Group} group */
function partitionsCard({ partitions, page }) {
  if (page.total === 0)
    return card("Partitions", {}, notice("empty", "No partitions", "it reads no topic that you see"));
  const committed = (/** @type {GroupPartition} */ { committed_offset, missed }) => {
    return [Number(missed) > 0 && h("span.ink.bad", `${number(missed)} deleted unread, `), number(committed_offset)];
  };
  const list = table("Partitions", partitions, (it) => `${it.topic}/${it.partition}`, [
    ["Topic", (it) => h("a.name", { href: link("topic", { name: it.topic }) }, visible(it.topic)), "wraps"],
    ["Partition", (it) => it.partition, "number"],
    ["Member", (it) => (it.member ? h("code", visible(it.member)) : DASH), "quiet wraps"],
    ["Committed", committed, "number"],
    ["High watermark", (it) => number(it.end_offset), "number"],
    ["Lag in records", lagBars(partitions), "number fill"],
    ["Lag in time", lagTime, "number"],
  ]);
  return card("Partitions", { tools: checkbox("Greatest lag first", "by_lag") }, list, pager(page));
}

/** @param {Group} group */
function membersCard({ members, group }) {
  if (members.length === 0)
    return card("Members", {}, notice("empty", "No members", "nobody is consuming in this group now"));
  const list = table("Members", members, (it) => it.id, [
    ["Member", (it) => h("code", visible(it.id)), "wraps"],
    ["Client", (it) => visible(it.client), "wraps"],
    ["Address", (it) => h("code", visible(it.address)), "quiet"],
    ["Partitions", (it) => number(it.partitions), "number"],
  ]);
  const note = group.members > members.length && `The first ${members.length} of ${number(group.members)}.`;
  return card("Members", { note }, list);
}
