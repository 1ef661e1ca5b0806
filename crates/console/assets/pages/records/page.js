// One partition's records: a page of them, the tail as it grows, or those whose key matches. Or the partitions
// that have such a key.

/** @import { Session } from "../../api.js" */
/** @import { Feed } from "../../core/feeds.js" */
/** @import { Parameters, Place } from "../../core/place.js" */
/** @import { Reading } from "./reading.js" */
import { h } from "../../core/dom.js";
import { counted, number, offsets } from "../../core/format.js";
import { link } from "../../core/place.js";
import { redraw } from "../../core/redraw.js";
import { button } from "../../parts/controls.js";
import { heading, status } from "../../parts/layout.js";
import { loaded, notice } from "../../parts/states.js";
import { visible } from "../../parts/text.js";
import { form } from "./form.js";
import { list } from "./list.js";
import { goOn, MOST_RECORDS, read, wholeNumber } from "./reading.js";
import { EVERY, search, showSearch } from "./search.js";

/**
 * @param {Place["parameters"]} parameters
 * @param {Session} session
 */
export function recordsPage(parameters, { records_refusal }) {
  const { name = "", partition, key, follow } = parameters;
  const above = [
    h("a", { href: link("topics") }, "Topics"),
    " / ",
    h("a", { href: link("topic", { name }) }, visible(name)),
  ];
  if (records_refusal) {
    return [
      heading("Records", { above }),
      h("div.card", notice("lock", "Records are not shown here", records_refusal)),
    ];
  }
  if (partition === EVERY && key) {
    const feed = search(parameters);
    const found = loaded(feed, (found) => showSearch(feed, found, parameters));
    return [heading("Records", { above }), h("div.card", form(parameters, feed.data?.partitions, anew(feed)), found)];
  }
  const feed = read(parameters);
  const go = (/** @type {Parameters} */ place) => () =>
    location.assign(link("records", { name, partition, key, ...place }));
  const tools = [
    follow && status("good", "Following"),
    button(follow ? "Pause" : "Follow the tail", go({ follow: !follow && 1 })),
  ];
  return [
    heading("Records", { above, tools }),
    h(
      "div.card",
      form(parameters, feed.data?.partitions, anew(feed)),
      loaded(feed, (reading) => show(feed, reading, parameters, go)),
    ),
  ];
}

/** @param {Pick<Feed<unknown>, "isOutdated" | "refresh" | "stop">} feed */
function anew(feed) {
  return () => {
    feed.stop();
    feed.isOutdated = true;
    feed.refresh();
    redraw();
  };
}

/**
 * @param {Feed<Reading>} feed
 * @param {Reading} reading
 * @param {Place["parameters"]} parameters
 * @param {(place: Parameters) => () => void} go
 */
function show(feed, reading, { partition = "0", offset, time, before, order, key, follow }, go) {
  const [start, from, next, end] = [reading.start_offset, reading.from, reading.next, reading.end_offset].map(BigInt);
  const isNewestFirst = order === "newest" || !(offset || time || before);
  const goal = wholeNumber(before) ?? end;
  const hasMore = next < goal && next < end;
  const same = { order: isNewestFirst && "newest" };
  const steps = [
    button("Older", from > start && go({ before: from, ...same })),
    button("Newer", next < end && go({ offset: next, ...same })),
  ];
  const more = (key || (!offset && !time && hasMore)) && button(key ? "Search on" : "Read on", hasMore && goOn(feed));
  const wider = reading.partitions > 1 && button("Search every partition", go({ partition: EVERY, time }));

  const range = offsets(reading.from, reading.next);
  const found = key
    ? [counted(reading.records.length, "record"), " with ", h("code", visible(key)), " in the key"]
    : counted(reading.records.length, "record");
  const remarks = [
    key && (hasMore ? `${counted(end - next, "offset")} still to search.` : "The search has reached the end."),
    (wholeNumber(offset) ?? 0n) > 0n &&
      (wholeNumber(offset) ?? 0n) < start &&
      `Everything below ${number(start)} has been deleted.`,
    reading.hasSkipped && "Records arrive faster than they can be shown, so some were skipped.",
    reading.hasDropped && `Only the last ${MOST_RECORDS} are kept here.`,
    start < end && `The partition holds ${offsets(reading.start_offset, reading.end_offset)}.`,
  ];
  const caption = h(
    "p",
    h("strong", found),
    next > from && ` at offsets ${range}${isNewestFirst ? ", newest first" : ""}`,
    ". ",
    h("span.quiet", remarks.filter(Boolean).join(" ")),
  );
  const records = isNewestFirst ? reading.records.toReversed() : reading.records;
  return [
    h("div.caption", caption, !follow && h("div.tools", more, key ? wider : steps)),
    records.length > 0
      ? list(`${reading.topic_id}/${partition}`, records)
      : nothing(start === end, Boolean(key), Boolean(follow)),
  ];
}

/**
 * @param {boolean} isEmpty
 * @param {boolean} isFiltered
 * @param {boolean} isFollowing
 */
function nothing(isEmpty, isFiltered, isFollowing) {
  if (isFollowing) return notice("empty", "Waiting for records", "they appear here once they are committed");
  if (isEmpty)
    return notice("empty", "This partition is empty", "write to it with `skidway produce`, or choose another");
  if (isFiltered) return notice("empty", "No key matches", "upper and lower case differ, and this is one partition");
  return notice("empty", "No records here", "they lie before or after this place");
}
