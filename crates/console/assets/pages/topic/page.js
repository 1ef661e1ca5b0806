// One topic: its figures, a page of its partitions as a timeline and as a table, and its settings.

/** @import { Topic, TopicSummary } from "../../api.js" */
/** @import { Place } from "../../core/place.js" */
import { h } from "../../core/dom.js";
import { poll } from "../../core/feeds.js";
import { counted, number, size, span } from "../../core/format.js";
import { adjust, link } from "../../core/place.js";
import { checkbox, fieldOf, pager } from "../../parts/controls.js";
import { conditionStatus, findings } from "../../parts/findings.js";
import { figures, heading } from "../../parts/layout.js";
import { loaded, notice } from "../../parts/states.js";
import { visible } from "../../parts/text.js";
import { limits, traits } from "../topics.js";
import { partitionsCard } from "./partitions.js";
import { settingsCard } from "./settings.js";
import { timelineCard } from "./timeline.js";

const UNBOUNDED = {
  no_size_limit: "No size limit is set",
  compact_only: "Grows with its keys",
  minimum: "A minimum age outranks size",
};

/** @param {Place["parameters"]} parameters */
export function topicPage({ name = "", skip, amiss }) {
  const feed = poll("topic", { name, skip, amiss }, 2000);
  const topic = feed.data;
  const above = h("a", { href: link("topics") }, "Topics");
  if (!topic)
    return [
      heading(visible(name), { above }),
      h(
        "div.card",
        loaded(feed, () => null),
      ),
    ];

  const usage = poll("topics", { name }, 5000);
  const summary = usage.data?.topics.at(0);
  const tools = [
    topic.may_audit && h("a.button", { href: link("audit", { topic: name, routine: 1 }) }, "Audit log"),
    topic.may_read && h("a.button.primary", { href: link("records", { name }) }, "Browse records"),
  ];
  const none = () =>
    h("div.card", notice("good", "Nothing is amiss", "every partition has its leader and all its replicas"));
  return [
    heading(visible(name), { above, beside: summary && traits(summary), tools }),
    h(
      "div.card",
      loaded(usage, () => summary && glance(summary)),
    ),
    chooser(topic, Boolean(amiss)),
    loaded(feed, () =>
      h("div.column", topic.partitions.length > 0 ? [timelineCard(name, topic), partitionsCard(name, topic)] : none()),
    ),
    settingsCard(topic.settings),
  ];
}

/** @param {TopicSummary} topic */
function glance(topic) {
  const { policy, unbounded } = topic;
  const warnings = topic.warnings.filter(({ kind }) => kind !== "no_size_limit");
  const shape = [number(topic.partitions), h("small", ` × ${counted(topic.replicas, "replica")}`)];
  const stored = { label: "In the object store", value: size(topic.remote_bytes), note: "One copy" };
  return [
    figures([
      { label: "Partitions", value: shape, note: conditionStatus(topic.condition) },
      { label: "Oldest record", value: span(topic.oldest_ms), note: `Keeps ${limits(policy)}` },
      {
        label: "Writes",
        value: [size(topic.write_bytes_per_second), h("small", "/s")],
        note: "Over its newest segments",
      },
      {
        label: "On disks",
        value: size(topic.disk_bytes),
        note: unbounded ? UNBOUNDED[unbounded] : `Worst case ${size(topic.worst_case_bytes)}`,
      },
      ...(policy.tiered || topic.remote_bytes > 0 ? [stored] : []),
    ]),
    findings([], warnings),
  ];
}

/**
 * Which partitions the timeline and the table show.
 * @param {Topic} topic
 * @param {boolean} isFiltered
 */
function chooser({ total, amiss, page }, isFiltered) {
  if (total <= page.size && page.skip === 0 && !isFiltered) return null;
  const onchange = (/** @type {Event} */ event) => {
    if (fieldOf(event).reportValidity()) adjust({ skip: fieldOf(event).valueAsNumber, amiss: null });
  };
  const jump = h("label.check", "Go to partition", h("input", { type: "number", min: 0, max: total - 1, onchange }));
  return h(
    "div.chooser",
    h("div.tools", jump, checkbox(`Only those in trouble (${number(amiss)})`, "amiss")),
    pager(page),
  );
}
