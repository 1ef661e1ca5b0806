// The table of a topic's partitions.

/** @import { Partition, Topic } from "../../api.js" */
import { h } from "../../core/dom.js";
import { DASH, number, size, span } from "../../core/format.js";
import { link } from "../../core/place.js";
import { card, legend, status } from "../../parts/layout.js";
import { table } from "../../parts/table.js";
import { visible } from "../../parts/text.js";

/**
 * @param {string} name
 * @param {Topic} topic
 */
export function partitionsCard(name, { partitions, may_read }) {
  const index = (/** @type {Partition} */ { partition }) => {
    const props = { href: link("records", { name, partition }), "aria-label": `Records of partition ${partition}` };
    return may_read ? h("a.name", props, partition) : h("strong", partition);
  };
  const tools = legend([
    ["leads", "Leader"],
    ["follows", "In sync"],
    ["behind", "Out of sync"],
  ]);
  const list = table(
    "Partitions",
    partitions,
    (it) => it.partition,
    [
      ["Partition", index],
      ["State", state],
      ["Leader", (it) => [it.leader ?? DASH, h("span.quiet.aside", `epoch ${it.leader_epoch}`)]],
      ["Replicas and ISR", replicas],
      ["Follower lag", lag, "number"],
      ["Start offset", (it) => number(it.start_offset), "number"],
      ["High watermark", (it) => number(it.end_offset), "number"],
      ["On disk", (it) => size(it.size_bytes), "number"],
      ["Oldest record", (it) => span(it.oldest_ms), "number"],
    ],
    faults,
  );
  return card("Partitions", { tools }, list);
}

/** @param {Partition} partition */
function state({ leader, replicas, min_isr }) {
  if (leader === null) return status("bad", "No leader");
  if (replicas.filter((it) => it.in_sync).length < min_isr) return status("bad", "Below the minimum ISR");
  if (replicas.some((it) => !it.in_sync && !it.adding)) return status("warning", "Under-replicated");
  return replicas.some((it) => it.adding) ? status("neutral", "Moving") : status("good", "In sync");
}

/** @param {Partition} partition */
function replicas({ leader, replicas }) {
  return replicas.map(({ broker, in_sync, adding }) => {
    let [role, words] = in_sync ? ["follows", "in sync"] : ["behind", "out of sync"];
    if (broker === leader) [role, words] = ["leads", "leader"];
    else if (adding && !in_sync) [role, words] = ["adding", "being added"];
    const label = `Broker ${broker}: ${words}`;
    return h("span.replica", { key: broker, class: role, role: "img", "aria-label": label, title: label }, broker);
  });
}

/**
 * The records by which the furthest follower that answers is behind.
 * @param {Partition} partition
 */
function lag({ replicas }) {
  const known = replicas.flatMap((it) => (it.lag === null ? [] : [BigInt(it.lag)]));
  if (known.length === 0) return DASH;
  const silent = replicas.length - known.length;
  return [number(known.sort((a, b) => Number(b - a))[0]), silent > 0 && h("span.quiet", ` (${silent} unknown)`)];
}

/** @param {Partition} partition */
function faults({ replicas }) {
  const lines = replicas.flatMap(({ broker, fault }) => {
    return fault ? [h("p.ink.bad", `Out of service on broker ${broker}: `, visible(fault))] : [];
  });
  return lines.length > 0 && lines;
}
