// Reads a partition in steps. Each refresh of the feed goes on where the last one ended.

/** @import { Run } from "../../api.js" */
/** @import { Feed } from "../../core/feeds.js" */
/** @import { Place } from "../../core/place.js" */
import { watch } from "../../core/feeds.js";
import { encode } from "../../core/place.js";
import { redraw } from "../../core/redraw.js";
import { request } from "../../core/request.js";

/** @typedef {Run & {hasSkipped: boolean, hasDropped: boolean}} Reading */

export const MOST_RECORDS = 200;
/** As the node has it. */
const PAGE = 50n;

/**
 * It begins at `offset`, at `time`, or a page ahead of `before`; with none of them, a page ahead of the end.
 * @param {Place["parameters"]} parameters
 */
export function read({ name: topic, partition, offset, time, before, key, follow }) {
  const end = wholeNumber(before);
  const start = { topic, partition, key, time, offset: end === undefined ? offset : pageBefore(end) };
  /**
   * @param {AbortSignal} signal
   * @param {Reading | undefined} previous
   * @returns {Promise<Reading>}
   */
  const load = async (signal, previous) => {
    // A tail that cannot keep up shows the present rather than an ever older past.
    const skips = follow && !key && previous && BigInt(previous.end_offset) - BigInt(previous.next) > PAGE;
    const run = await request(
      "records",
      previous && !skips ? { ...start, offset: previous.next } : { ...start, before: end },
      signal,
    );
    if (end !== undefined) {
      run.records = run.records.filter((record) => BigInt(record.offset) < end);
      if (BigInt(run.next) > end && BigInt(run.from) < end) run.next = String(end);
    }
    const continues = previous?.topic_id === run.topic_id && previous.next === run.from;
    if (!continues) return { ...run, hasSkipped: Boolean(skips), hasDropped: false };
    const records = [...previous.records, ...run.records];
    const hasDropped = previous.hasDropped || records.length > MOST_RECORDS;
    const kept = records.slice(-MOST_RECORDS);
    return {
      ...run,
      from: hasDropped ? kept[0].offset : previous.from,
      records: kept,
      hasSkipped: previous.hasSkipped,
      hasDropped,
    };
  };
  return watch(`records ${topic}`, encode({ ...start, before }), load, follow ? 500 : Infinity);
}

/**
 * What takes a feed's next step, unless one is under way.
 * @param {Pick<Feed<unknown>, "isBusy" | "refresh">} feed
 */
export function goOn(feed) {
  if (feed.isBusy) return false;
  return () => {
    feed.refresh();
    redraw();
  };
}

/** @param {bigint} offset */
function pageBefore(offset) {
  return offset > PAGE ? offset - PAGE : 0n;
}

/** @param {string | undefined} text */
export function wholeNumber(text) {
  return text && /^\d+$/.test(text) ? BigInt(text) : undefined;
}
