// The brokers and the controllers.

/** @import { Broker, Cluster } from "../../api.js" */
/** @import { Feed } from "../../core/feeds.js" */
import { h } from "../../core/dom.js";
import { capitalized, number, percent } from "../../core/format.js";
import { card, status, tag } from "../../parts/layout.js";
import { loaded } from "../../parts/states.js";
import { table } from "../../parts/table.js";
import { visible } from "../../parts/text.js";

const TONES = /** @type {const} */ ({ up: "good", stopped: "warning", down: "bad" });

/** @param {Feed<Cluster>} feed */
export function brokersCard(feed) {
  const show = (/** @type {Cluster} */ { brokers }) => {
    const most = Math.max(...brokers.map((broker) => broker.replicas));
    return table("Brokers", brokers, (it) => it.id, [
      ["Broker", (it) => [h("strong", it.id), it.rack && tag(it.rack), it.leaving && tag("leaving")]],
      ["State", (it) => status(TONES[it.state], capitalized(it.state))],
      ["Address", (it) => h("code", visible(it.address)), "quiet"],
      ["Replicas", (it) => shares(it, most), "fill"],
      ["Leads", (it) => number(it.leaders), "number"],
      ["Follows", (it) => number(following(it)), "number"],
      [
        "Out of sync",
        (it) => h("span", { class: it.out_of_sync ? "ink bad" : "quiet" }, number(it.out_of_sync)),
        "number",
      ],
    ]);
  };
  return card("Brokers", {}, loaded(feed, show));
}

/** @param {Broker} broker */
function following({ replicas, leaders, out_of_sync }) {
  return Math.max(replicas - leaders - out_of_sync, 0);
}

/**
 * @param {Broker} broker
 * @param {number} most
 */
function shares(broker, most) {
  const parts = { leads: broker.leaders, follows: following(broker), behind: broker.out_of_sync };
  const bars = Object.entries(parts).map(([role, count]) =>
    h(`span.${role}`, { style: { width: percent(count, most) } }),
  );
  return h("div.shares", { role: "img", "aria-label": number(broker.replicas) }, bars);
}

/** @param {Feed<Cluster>} feed */
export function controllersCard(feed) {
  const show = (/** @type {Cluster} */ { controllers, active_controller }) => {
    const state = (/** @type {Cluster["controllers"][number]} */ { id, up, joining }) => {
      if (id === active_controller) return status("good", "Active");
      if (joining) return status("warning", "Joining");
      if (up === null) return status("warning", "Unknown");
      return up ? status("neutral", "Standing by") : status("bad", "Down");
    };
    return table("Controllers", controllers, (it) => it.id, [
      ["Node", (it) => [h("strong", it.id), it.leaving && tag("leaving")]],
      ["State", state],
      ["Address", (it) => h("code", visible(it.address)), "quiet"],
    ]);
  };
  return card("Controllers", {}, loaded(feed, show));
}
