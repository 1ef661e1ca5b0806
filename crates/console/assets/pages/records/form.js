// Choosing where to read, and which keys.

/** @import { Child } from "../../core/dom.js" */
/** @import { Place } from "../../core/place.js" */
import { h } from "../../core/dom.js";
import { preciseTime } from "../../core/format.js";
import { link } from "../../core/place.js";
import { redraw } from "../../core/redraw.js";
import { fieldOf } from "../../parts/controls.js";
import { EVERY } from "./search.js";

const STARTS = { end: "The latest records", start: "The start", offset: "An offset", time: "A time" };

/** A kind of start that is chosen but not yet submitted, and the address at which it was. */
let draft = { address: "", start: "" };

/**
 * @param {Place["parameters"]} parameters
 * @param {number | undefined} partitions
 * @param {() => void} again For a submission that changes nothing.
 */
export function form({ name, partition = "0", offset, time, key = "" }, partitions, again) {
  const isEvery = partition === EVERY;
  let start = isEvery ? "start" : "end";
  if (time) start = "time";
  if (offset) start = offset === "0" ? "start" : "offset";
  if (draft.address === location.hash) start = draft.start;
  else draft = { address: "", start: "" };

  const onchange = (/** @type {Event} */ event) => {
    draft = { address: location.hash, start: fieldOf(event).value };
    redraw();
  };
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    const typed = (/** @type {string} */ field) => String(data.get(field) ?? "");
    // A search of only the latest records would find little.
    const isFromStart = start === "start" || (start === "end" && typed("key") !== "");
    const address = link("records", {
      name,
      partition: typed("partition") || (typed("key") !== "" && EVERY),
      offset: isFromStart ? "0" : typed("offset").replaceAll(",", ""),
      time: start === "time" && new Date(typed("time")).getTime(),
      key: typed("key"),
    });
    if (address === location.hash) again();
    else location.hash = address;
  };
  const options = Object.entries(STARTS).map(([value, text]) => h("option", { value }, text));
  const moment = {
    type: "datetime-local",
    step: 1,
    value: time ? preciseTime(time).slice(0, 19).replace(" ", "T") : "",
  };
  const last = partitions && partitions - 1;
  const which = { type: "number", min: 0, max: last, placeholder: "Every", value: isEvery ? "" : partition };
  return h(
    "form.query",
    { onsubmit },
    field("Partition", h("input", { name: "partition", ...which })),
    field("Begin at", h("select", { value: start, onchange }, options)),
    start === "offset" &&
      field(
        "Offset",
        h("input", { name: "offset", required: true, inputmode: "numeric", pattern: "[0-9,]+", value: offset ?? "" }),
      ),
    start === "time" && field("Your local time", h("input", { name: "time", required: true, ...moment })),
    field("Key contains", h("input", { name: "key", type: "search", spellcheck: "false", maxlength: 500, value: key })),
    h("button.button.primary", { type: "submit" }, "Show"),
  );
}

/**
 * @param {string} label
 * @param {Child} control
 */
function field(label, control) {
  return h("label.field", { key: label }, h("span", label), control);
}
