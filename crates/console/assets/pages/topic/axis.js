// The timeline's axis, which measures age and ends at the present, and the retention limits that lie on it.

/** @import { Timeline } from "../../api.js" */
import { h } from "../../core/dom.js";
import { percent, span } from "../../core/format.js";

/** @typedef {{setting: string, ms: number, kind: string, meaning: string}} Limit */
/** @typedef {{lengthMs: number, ticks: number[], limits: Limit[]}} Axis */

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 60, 180, 365].map((count) => count * DAY),
];
const MOST_TICKS = 8;
/** A limit that is this many times the oldest record's age would squeeze the segments, and is left off the scale. */
const FAR = 4;

/**
 * @param {Timeline} timeline
 * @returns {Axis}
 */
export function axisOf({ policy, partitions }) {
  const local = policy.local_retention_ms === policy.retention_ms ? null : policy.local_retention_ms;
  /** @type {[string, number | null, string, string][]} */
  const all = [
    ["retention.max.ms", policy.max_ms, "ceiling", "Never served after"],
    ["retention.ms", policy.retention_ms, "window", "Kept for"],
    ["local.retention.ms", local, "on-disk", "On the brokers' disks for"],
    ["retention.min.ms", policy.min_ms, "minimum", "Guaranteed for"],
  ];
  const limits = all.flatMap(([setting, ms, kind, meaning]) => (ms === null ? [] : [{ setting, ms, kind, meaning }]));
  const ages = partitions.flatMap(({ now, segments }) => segments.map((segment) => now - segment.first_time));
  const oldest = Math.max(5 * SECOND, ...ages);
  const needed = Math.max(oldest, ...limits.map(({ ms }) => (ms <= oldest * FAR ? ms * 1.05 : 0)));
  // The scale changes in steps, so that segments are seen to drift towards their limit.
  const step = STEPS.find((length) => needed / length <= MOST_TICKS) ?? Math.ceil(needed / MOST_TICKS / DAY) * DAY;
  const count = Math.ceil(needed / step);
  return { lengthMs: step * count, ticks: Array.from({ length: count + 1 }, (_, index) => index * step), limits };
}

/**
 * For each limit, a bracket from the present back to it.
 * @param {Axis} axis
 */
export function brackets({ lengthMs, limits }) {
  const bracket = (/** @type {Limit} */ { setting, ms, kind, meaning }) => {
    const classes = [kind, ms > lengthMs && "beyond"].filter(Boolean).join(" ");
    const label = h(
      "span",
      `${meaning} `,
      h("strong", span(ms)),
      ms > lengthMs && ", off the scale",
      " ",
      h("code.quiet", setting),
    );
    return h("div.bracket", { key: setting, class: classes, style: { "--length": percent(ms, lengthMs) } }, label);
  };
  return h("div.brackets", limits.map(bracket));
}

/**
 * What lies behind the lanes: a line for each tick, and the window that each limit leaves.
 * @param {Axis} axis
 */
export function backdrop({ lengthMs, ticks, limits }) {
  const lines = ticks.map((ms) => h("span.rule", { style: { right: percent(ms, lengthMs) } }));
  const bands = limits.map(({ setting, ms, kind }) => {
    return ms <= lengthMs && h("span.band", { key: setting, class: kind, style: { width: percent(ms, lengthMs) } });
  });
  return h("div.backdrop", lines, bands);
}

/** @param {Axis} axis */
export function scale({ lengthMs, ticks }) {
  return h(
    "div.scale",
    { "aria-hidden": "true" },
    ticks.map((ms) => h("span", { style: { right: percent(ms, lengthMs) } }, ms === 0 ? "now" : `−${span(ms)}`)),
  );
}
