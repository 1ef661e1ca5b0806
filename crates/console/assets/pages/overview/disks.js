// What each broker's logs take, against the most that they can come to take and the room that there is.

/** @import { Answers, Disk } from "../../api.js" */
/** @import { Feed } from "../../core/feeds.js" */
import { h } from "../../core/dom.js";
import { counted, percent, size, span } from "../../core/format.js";
import { card, legend } from "../../parts/layout.js";
import { loaded } from "../../parts/states.js";

/** @param {Feed<Answers["disks"]>} feed */
export function disksCard(feed) {
  const key = legend([
    ["used", "Used"],
    ["worst", "Worst case"],
    ["room", "Capacity"],
  ]);
  return card(
    "Disks",
    {},
    loaded(feed, ({ brokers }) => h("div.disks", brokers.map(disk), key)),
  );
}

/** @param {Disk} broker */
function disk({ broker, used_bytes: used, capacity_bytes: capacity, bounded_bytes: bounded, ...rest }) {
  const isOver = capacity !== null && bounded > capacity;
  const part = (/** @type {string} */ name, /** @type {number} */ bytes) => {
    return capacity !== null && h(`span.${name}`, { style: { width: percent(bytes, capacity) } });
  };
  const unbounded = h(
    "span",
    { title: rest.unbounded_topics.join(", ") },
    counted(rest.unbounded_count, "unbounded topic"),
  );
  return h(
    "div.disk",
    { key: broker, class: isOver && "over" },
    h(
      "p.ends",
      h("strong", `Broker ${broker}`),
      h("span", used === null ? "No answer" : `${size(used)} of ${size(capacity)}`),
    ),
    h("div.meter", part("worst", bounded), part("used", used ?? 0)),
    h(
      "p.note",
      `Worst case ${size(bounded)}`,
      isOver && h("span.ink.bad", ", which does not fit"),
      rest.unbounded_count > 0 && [", plus ", unbounded],
    ),
    rest.full_in_ms !== null && h("p.note", `Full in ${span(rest.full_in_ms)} at this rate`),
  );
}
