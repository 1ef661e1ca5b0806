// A topic's settings, and where each comes from.

/** @import { Setting } from "../../api.js" */
import { h } from "../../core/dom.js";
import { size, span } from "../../core/format.js";
import { card } from "../../parts/layout.js";
import { table } from "../../parts/table.js";
import { message, visible } from "../../parts/text.js";

/** The strongest first. */
const SOURCES = {
  topic: "This topic",
  cluster: "The cluster",
  configuration: "Controllers' configuration",
  default: "Default",
};
const SPECIAL = new Map([
  ["-1", "no limit"],
  ["-2", "as the total"],
]);

/** @param {Setting[]} settings */
export function settingsCard(settings) {
  const rank = (/** @type {Setting} */ { source }) => Object.keys(SOURCES).indexOf(source);
  const sorted = settings.toSorted((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  const list = table("Settings", sorted, (it) => it.name, [
    ["Setting", (it) => h("code", it.name)],
    ["Value", value],
    ["Comes from", (it) => h("span", { class: it.source === "default" ? "quiet" : "tag own" }, SOURCES[it.source])],
    ["Meaning", (it) => message(it.meaning ?? ""), "quiet prose"],
  ]);
  return card("Settings", { note: message("Change them with `skidway topic alter`.") }, list);
}

/**
 * In human units, and as it is stored.
 * @param {Setting} setting
 */
function value({ name, value }) {
  const inUnits = (name.endsWith(".ms") && span) || (name.endsWith(".bytes") && size);
  const readable = inUnits && (SPECIAL.get(value) ?? (/^[1-9]\d*$/.test(value) && inUnits(Number(value))));
  return readable ? [readable, h("span.quiet.aside", value)] : visible(value);
}
