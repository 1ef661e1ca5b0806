// Records as rows, each of which opens to show all that the node has sent of it.

/** @import { Content, StoredRecord } from "../../api.js" */
/** @import { Child } from "../../core/dom.js" */
import { h } from "../../core/dom.js";
import { counted, number, preciseTime, size } from "../../core/format.js";
import { redraw } from "../../core/redraw.js";
import { icon } from "../../parts/icons.js";
import { tag } from "../../parts/layout.js";
import { table } from "../../parts/table.js";
import { visible } from "../../parts/text.js";

/** More than a row has room for. */
const ROW_CHARACTERS = 240;

let opened = { log: "", offsets: new Set([""]) };

/**
 * @param {string} log What tells this partition from others.
 * @param {StoredRecord[]} records
 */
export function list(log, records) {
  if (opened.log !== log) opened = { log, offsets: new Set() };
  const isOpen = (/** @type {StoredRecord} */ record) => opened.offsets.has(record.offset);
  const opener = (/** @type {StoredRecord} */ record) => {
    const onclick = () => {
      if (!opened.offsets.delete(record.offset)) opened.offsets.add(record.offset);
      redraw();
    };
    return h(
      "button.opener",
      { type: "button", "aria-expanded": String(isOpen(record)), onclick },
      icon("right"),
      number(record.offset),
    );
  };
  const rows = table(
    "Records",
    records,
    (it) => it.offset,
    [
      ["Offset", opener],
      ["Timestamp", (it) => preciseTime(it.timestamp), "quiet"],
      ["Key", (it) => brief(it.key), "key"],
      ["Value", (it) => brief(it.value), "content"],
      ["Headers", (it) => it.header_count || "", "number quiet"],
      ["Size", (it) => size(it.value?.size_bytes ?? null), "number quiet"],
    ],
    (record) => isOpen(record) && whole(record),
  );
  return h("div.records", rows);
}

/** @param {Content | null} content */
export function brief(content) {
  if (!content?.size_bytes) return nothing(content);
  return [content.hex && tag("hex"), h("code", visible(content.text.slice(0, ROW_CHARACTERS).toWellFormed()))];
}

/** @param {Content | null} content */
function nothing(content) {
  return h("i.quiet", content ? "empty" : "null");
}

/** @param {Content | null} content */
function full(content) {
  if (!content?.size_bytes) return nothing(content);
  const { text, hex, shown_bytes, size_bytes } = content;
  const notes = [
    hex && "This is not UTF-8, and is shown in hex.",
    shown_bytes < size_bytes &&
      `Clipped to the first ${size(shown_bytes)} of ${size(size_bytes)}; skidway consume gives all of it.`,
  ].filter(Boolean);
  return [h("pre", visible(text, true)), notes.length > 0 && h("p.note", notes.join(" "))];
}

/** @param {StoredRecord} record */
function whole({ key, value, headers, header_count, timestamp }) {
  const part = (/** @type {string} */ label, /** @type {Child} */ content) => [h("dt", label), h("dd", content)];
  const pairs = headers.map((header) => h("div.header", h("div", full(header.key)), h("div", full(header.value))));
  const rest =
    header_count > headers.length && h("p.note", `And ${counted(header_count - headers.length, "more header")}.`);
  return h(
    "dl.record",
    part("Key", full(key)),
    part("Value", full(value)),
    headers.length > 0 && part("Headers", [pairs, rest]),
    part("Timestamp", [timestamp, h("span.quiet.aside", "ms since 1970")]),
  );
}
