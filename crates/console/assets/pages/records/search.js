// Looks for a key in every partition in turn, and lists those that have it. Each refresh of the feed goes on where the
// last one ended.

/** @import { StoredRecord } from "../../api.js" */
/** @import { Feed } from "../../core/feeds.js" */
/** @import { Place } from "../../core/place.js" */
import { h } from "../../core/dom.js";
import { watch } from "../../core/feeds.js";
import { counted, number, preciseTime } from "../../core/format.js";
import { encode, link } from "../../core/place.js";
import { request } from "../../core/request.js";
import { button } from "../../parts/controls.js";
import { table } from "../../parts/table.js";
import { visible } from "../../parts/text.js";
import { brief } from "./list.js";
import { goOn } from "./reading.js";

/**
 * @typedef {object} Search
 * @property {number} partitions
 * @property {number} partition The one that comes next. Those before it are done.
 * @property {string | undefined} offset Where in that one, if it has been begun.
 * @property {{partition: number, record: StoredRecord}[]} matches The first of each partition that has one.
 */

/** The value of the parameter `partition` that asks for this. */
export const EVERY = "every";

const STEP_MS = 2000;
const STEP_MATCHES = 50;

/**
 * In each partition it begins at `offset`, at `time`, or else at the start.
 * @param {Place["parameters"]} parameters
 */
export function search({ name: topic, time, key, offset: first = time ? undefined : "0" }) {
  /**
   * @param {AbortSignal} signal
   * @param {Search | undefined} previous
   * @returns {Promise<Search>}
   */
  const load = async (signal, previous) => {
    let { partitions, partition, offset } = previous ?? { partitions: 1, partition: 0, offset: undefined };
    const [deadline, matches] = [performance.now() + STEP_MS, /** @type {Search["matches"]} */ ([])];
    while (partition < partitions && matches.length < STEP_MATCHES && performance.now() < deadline) {
      const run = await request("records", { topic, partition, key, time, offset: offset ?? first }, signal);
      const [record] = run.records;
      partitions = run.partitions;
      if (record) matches.push({ partition, record });
      if (record || BigInt(run.next) >= BigInt(run.end_offset)) [partition, offset] = [partition + 1, undefined];
      else offset = run.next;
    }
    return { partitions, partition, offset, matches: [...(previous?.matches ?? []), ...matches] };
  };
  return watch(`search ${topic}`, encode({ first, time, key }), load, Infinity);
}

/**
 * @param {Feed<Search>} feed
 * @param {Search} found
 * @param {Place["parameters"]} parameters
 */
export function showSearch(feed, { partitions, partition, matches }, { name, key = "" }) {
  const hasMore = partition < partitions;
  const progress = hasMore
    ? `${counted(partitions - partition, "partition")} still to search.`
    : "Every partition has been searched.";
  const caption = h(
    "p",
    h("strong", counted(matches.length, "partition"), " with ", h("code", visible(key)), " in a key"),
    ". ",
    h("span.quiet", progress),
  );
  const opener = (/** @type {Search["matches"][number]} */ { partition, record }) =>
    h("a", { href: link("records", { name, partition, key, offset: record.offset }) }, `Partition ${partition}`);
  const rows = table("The first match of each partition", matches, (it) => String(it.partition), [
    ["First match in", opener],
    ["Offset", (it) => number(it.record.offset), "number"],
    ["Timestamp", (it) => preciseTime(it.record.timestamp), "quiet"],
    ["Key", (it) => brief(it.record.key), "key"],
    ["Value", (it) => brief(it.record.value), "content"],
  ]);
  return [
    h("div.caption", caption, h("div.tools", button("Search on", hasMore && goOn(feed)))),
    matches.length > 0 && h("div.records", rows),
  ];
}
