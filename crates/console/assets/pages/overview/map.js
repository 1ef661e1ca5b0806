// Who leads and who follows: for each topic a row for each broker, and a column for each partition.

/** @import { Cluster, Placement } from "../../api.js" */
/** @import { Feed } from "../../core/feeds.js" */
import { h } from "../../core/dom.js";
import { number } from "../../core/format.js";
import { link } from "../../core/place.js";
import { card, legend } from "../../parts/layout.js";
import { loaded, notice } from "../../parts/states.js";

const ROLES = { leads: "leads", follows: "in sync", behind: "out of sync", absent: "no replica" };

/** @param {Feed<Cluster>} feed */
export function mapCard(feed) {
  const tools = legend([
    ["leads", "Leader"],
    ["follows", "In sync"],
    ["behind", "Out of sync"],
  ]);
  const note = "A row for each broker, a column for each partition.";
  return card("Leaders and ISRs", { note, tools }, loaded(feed, show));
}

/** @param {Cluster} cluster */
function show({ map, topics }) {
  if (map.length === 0) return notice("empty", "No topics yet", "make one with `skidway topic create`");
  const all = h("a", { href: link("topics") }, `all ${number(topics)} topics`);
  return [
    h("div.map", map.map(block)),
    topics > map.length &&
      h("p.remark", `These are ${map.length} of `, all, "; those in trouble are shown before others."),
  ];
}

/** @param {Cluster["map"][number]} topic */
function block({ name, total, partitions }) {
  const brokers = [...new Set(partitions.flatMap((it) => it.replicas))].sort((a, b) => a - b);
  const rows = brokers.map((broker) => {
    const cells = partitions.map((partition, index) => {
      const role = roleOf(broker, partition);
      return h("span.cell", { class: role, title: `${name}/${index} on broker ${broker}: ${ROLES[role]}` });
    });
    return h("div.map-row", { key: broker }, h("span.map-broker", broker), cells);
  });
  const led = (/** @type {number} */ broker) => partitions.filter((it) => it.leader === broker).length;
  const label = brokers.map((broker) => `broker ${broker} leads ${led(broker)}`).join(", ");
  const part = total > partitions.length && h("span.quiet", `${partitions.length} of ${number(total)}`);
  return h(
    "div.map-topic",
    { key: name },
    h("p", h("a", { href: link("topic", { name }) }, name), part),
    h("div", { role: "img", "aria-label": label }, rows),
  );
}

/**
 * @param {number} broker
 * @param {Placement} partition
 */
function roleOf(broker, { leader, replicas, isr }) {
  if (broker === leader) return "leads";
  if (isr.includes(broker)) return "follows";
  return replicas.includes(broker) ? "behind" : "absent";
}
