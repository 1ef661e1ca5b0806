// The cluster's throughput, from the differences between the brokers' counters. Its history begins with the page.

/** @import { Counters } from "../../api.js" */
import { h } from "../../core/dom.js";
import { watch } from "../../core/feeds.js";
import { DASH, number, size, span } from "../../core/format.js";
import { request } from "../../core/request.js";
import { card } from "../../parts/layout.js";
import { loaded } from "../../parts/states.js";

/** @typedef {{time: number, records: number, produced: number, consumed: number}} Rates */
/** @typedef {{counters: Counters[], history: Rates[]}} Traffic */

const SHORTEST_MS = 30_000;
const LONGEST_MS = 180_000;

export function trafficCard() {
  return card("Throughput", {}, loaded(watch("traffic", "", load, 1000), show));
}

/**
 * @param {AbortSignal} signal
 * @param {Traffic | undefined} previous
 * @returns {Promise<Traffic>}
 */
async function load(signal, previous) {
  const counters = await request("traffic", {}, signal);
  if (!previous) return { counters, history: [] };
  const rate = (/** @type {"produced_records" | "produced_bytes" | "consumed_bytes"} */ name) => {
    let sum = 0;
    for (const after of counters) {
      const before = previous.counters.find(({ broker }) => broker === after.broker);
      if (!before || after.time <= before.time) continue;
      // A broker that has restarted counts from zero again.
      sum += (Math.max(Number(BigInt(after[name]) - BigInt(before[name])), 0) * 1000) / (after.time - before.time);
    }
    return sum;
  };
  const time = performance.now();
  const rates = {
    time,
    records: rate("produced_records"),
    produced: rate("produced_bytes"),
    consumed: rate("consumed_bytes"),
  };
  return { counters, history: [...previous.history.filter((it) => it.time >= time - LONGEST_MS), rates] };
}

/** @param {Traffic} traffic */
function show({ history }) {
  const latest = history.at(-1);
  const now = latest?.time ?? 0;
  const width = Math.max(now - (history.at(0)?.time ?? 0), SHORTEST_MS);
  const top = 2 ** Math.ceil(Math.log2(Math.max(1024, ...history.flatMap((it) => [it.produced, it.consumed]))));
  const series = (/** @type {"produced" | "consumed"} */ name) => {
    const x = (/** @type {Rates} */ rates) => (100 - ((now - rates.time) / width) * 100).toFixed(2);
    const points = history.map((it) => `${x(it)},${(100 - (it[name] / top) * 100).toFixed(2)}`).join(" ");
    return [
      h(`path.area.${name}`, { d: `M${x(history[0])},100 ${points} 100,100Z` }),
      h(`path.line.${name}`, { d: `M${points}` }),
    ];
  };
  const reading = (
    /** @type {string} */ label,
    /** @type {string} */ swatch,
    /** @type {string | undefined} */ value,
  ) => {
    return h(
      "div",
      h("dt", swatch && h("span.swatch", { class: swatch }), label),
      h("dd", value ?? DASH, h("small", "/s")),
    );
  };
  const picture = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  return h(
    "div.traffic",
    h(
      "dl",
      reading("Produced", "produced", latest && size(latest.produced)),
      reading("Consumed", "consumed", latest && size(latest.consumed)),
      reading("Records produced", "", latest && number(Math.round(latest.records))),
    ),
    h(
      "div.chart",
      h("p.ends", h("span", `${size(top)}/s`)),
      h("svg", picture, latest && [series("consumed"), series("produced")]),
      h("p.ends", h("span", `${span(width)} ago`), h("span", "now")),
    ),
  );
}
