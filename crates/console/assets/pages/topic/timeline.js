// Each partition's segments on a time axis, and beneath them the fate of the one that is chosen.
//
// The grid itself holds the focus and the arrow keys move the choice, so no focus is lost when a segment is deleted.

/** @import { Lane, Policy, Segment, Timeline, Topic } from "../../api.js" */
/** @import { Child } from "../../core/dom.js" */
/** @import { Axis } from "./axis.js" */
import { h } from "../../core/dom.js";
import { poll } from "../../core/feeds.js";
import { counted, offsets, percent, size, span } from "../../core/format.js";
import { link } from "../../core/place.js";
import { redraw } from "../../core/redraw.js";
import { card, legend } from "../../parts/layout.js";
import { loaded, notice } from "../../parts/states.js";
import { message, visible } from "../../parts/text.js";
import { axisOf, backdrop, brackets, scale } from "./axis.js";
import { BRIEF_RULES, caveats, isDue, PLACES, when, whenExactly, why } from "./fate.js";

/** @typedef {{lane: Lane, segment: Segment}} Choice */

/** The user's choice. An offset outlasts the joining and splitting of segments. */
let wanted = { topic: "", partition: -1, offset: 0n };

/**
 * @param {string} name
 * @param {Topic} topic
 */
export function timelineCard(name, topic) {
  const feed = poll("timeline", { name, partitions: topic.partitions.map((it) => it.partition).join(",") }, 1000);
  if (wanted.topic !== topic.id) wanted = { topic: topic.id, partition: -1, offset: 0n };
  const isTiered = feed.data?.policy.tiered || feed.data?.partitions.some((it) => it.segments.at(0)?.tier === "remote");
  const tools =
    isTiered &&
    legend([
      ["remote", "Object store"],
      ["both", "Both"],
      ["local", "Brokers' disks"],
    ]);
  const note =
    "A row for each partition, a bar for each segment. Click one, or use the arrow keys, to see why and when it goes.";
  return card(
    "Retention",
    { note, tools },
    loaded(feed, (timeline) => picture(timeline, topic.may_read ? name : null)),
  );
}

/**
 * @param {Timeline} timeline
 * @param {string | null} readable The topic's name, if the user may read it.
 */
function picture(timeline, readable) {
  const { policy, partitions: lanes } = timeline;
  const filled = lanes.filter((lane) => lane.segments.length > 0);
  const lane = filled.find(({ partition }) => partition === wanted.partition) ?? filled.at(0);
  if (!lane && !lanes.some(({ error }) => error)) {
    return notice("empty", "No records in these partitions", "segments appear here as they are written");
  }
  const offset = lane?.partition === wanted.partition ? wanted.offset : 0n;
  const choice = lane && {
    lane,
    segment: lane.segments.findLast((it) => BigInt(it.start_offset) <= offset) ?? lane.segments[0],
  };
  const axis = axisOf(timeline);
  const grid = {
    role: "grid",
    tabindex: 0,
    "aria-label": "Segments of each partition",
    "aria-activedescendant": choice && idOf(choice),
    onkeydown: (/** @type {KeyboardEvent} */ event) => choice && steer(event, choice, filled),
  };
  return [
    h(
      "div.timeline",
      h("div.timeline-head", brackets(axis), h("span.next", "Oldest goes")),
      h(
        "div.plot",
        backdrop(axis),
        h(
          "div.lanes",
          grid,
          lanes.map((it) => row(it, axis, choice)),
        ),
      ),
      scale(axis),
    ),
    choice && details(choice, policy, readable),
  ];
}

/** @param {Choice} choice */
function idOf({ lane, segment }) {
  return `segment-${lane.partition}-${segment.start_offset}`;
}

/** @param {Choice} choice */
function choose({ lane, segment }) {
  wanted = { ...wanted, partition: lane.partition, offset: BigInt(segment.start_offset) };
  redraw();
}

/**
 * @param {KeyboardEvent} event
 * @param {Choice} choice
 * @param {Lane[]} lanes
 */
function steer(event, { lane, segment }, lanes) {
  const along = (/** @type {number} */ index) => ({ lane, segment: lane.segments[index] ?? segment });
  const across = (/** @type {number} */ step) => {
    const other = lanes[lanes.indexOf(lane) + step] ?? lane;
    const distance = (/** @type {Segment} */ it) => Math.abs(it.last_time - segment.last_time);
    return { lane: other, segment: other.segments.reduce((a, b) => (distance(b) < distance(a) ? b : a)) };
  };
  const index = lane.segments.indexOf(segment);
  const target = new Map([
    ["ArrowLeft", along(index - 1)],
    ["ArrowRight", along(index + 1)],
    ["Home", along(0)],
    ["End", along(lane.segments.length - 1)],
    ["ArrowUp", across(-1)],
    ["ArrowDown", across(1)],
  ]).get(event.key);
  if (!target || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose(target);
}

/**
 * @param {Lane} lane
 * @param {Axis} axis
 * @param {Choice | undefined} choice
 */
function row(lane, { lengthMs }, choice) {
  const { partition, now, segments, error } = lane;
  const bars = segments.map((segment) => {
    const { start_offset, end_offset, first_time, last_time, tier, fate } = segment;
    const label = `Offsets ${offsets(start_offset, end_offset)}. ${PLACES[tier]}. Goes ${when(fate, now)}.`;
    return h("span.segment", {
      key: start_offset,
      id: idOf({ lane, segment }),
      class: isDue(fate, now) ? `${tier} due` : tier,
      role: "gridcell",
      title: label,
      "aria-label": label,
      "aria-selected": String(segment === choice?.segment),
      style: { right: percent(now - last_time, lengthMs), width: percent(last_time - first_time, lengthMs) },
      onclick: () => choose({ lane, segment }),
    });
  });
  const blank = h("span.blank", { role: "gridcell", class: error && "ink bad" }, error ? visible(error) : "empty");
  const oldest = segments.at(0)?.fate;
  const rule = oldest?.rule && oldest.time !== null && h("span.quiet", ` ${BRIEF_RULES[oldest.rule]}`);
  const next = lane.overdue ? h("span.ink.bad", "overdue") : oldest && [when(oldest, now), rule];
  return h(
    "div.lane",
    { key: partition, role: "row" },
    h("span.lane-name", { role: "rowheader" }, partition),
    h("div.track", bars.length > 0 ? bars : blank),
    h("span.next", { role: "gridcell" }, next),
  );
}

/**
 * @param {Choice} choice
 * @param {Policy} policy
 * @param {string | null} readable
 */
function details({ lane, segment }, policy, readable) {
  const { partition, now } = lane;
  const { start_offset: offset, fate, local_fate: local, count } = segment;
  const fact = (/** @type {string} */ label, /** @type {Child} */ value, /** @type {Child} */ note) => {
    return h("div", { key: label }, h("dt", label), h("dd.value", value), h("dd.note", note));
  };
  const browse = readable && [
    " · ",
    h("a", { href: link("records", { name: readable, partition, offset }) }, "Browse"),
  ];
  const holds = `${counted(segment.records, "record")}, ${size(segment.size_bytes)}${count > 1 ? `, in ${count} segments` : ""}`;
  const isLeaving = local?.rule && segment.tier !== "remote";
  return h(
    "dl.fate",
    fact(`Partition ${partition}`, `Offsets ${offsets(offset, segment.end_offset)}`, [holds, browse]),
    fact("Where", PLACES[segment.tier], `Its last record came ${span(now - segment.last_time)} ago.`),
    isLeaving && fact("Leaves the disks", whenExactly(local, now), message(why(local, policy))),
    fact("Goes", whenExactly(fate, now), message(`${why(fate, policy)} ${caveats(segment, lane)}`)),
  );
}
