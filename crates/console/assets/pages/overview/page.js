// The cluster at a glance.

/** @import { Answers, Cluster, Session } from "../../api.js" */
import { h } from "../../core/dom.js";
import { poll } from "../../core/feeds.js";
import { counted, number } from "../../core/format.js";
import { conditionStatus, findings } from "../../parts/findings.js";
import { icon } from "../../parts/icons.js";
import { card, figures, heading } from "../../parts/layout.js";
import { loaded, notice } from "../../parts/states.js";
import { disksCard } from "./disks.js";
import { mapCard } from "./map.js";
import { brokersCard, controllersCard } from "./nodes.js";
import { trafficCard } from "./traffic.js";

/**
 * @param {unknown} _
 * @param {Session} session
 */
export function overviewPage(_, session) {
  if (!session.sees_cluster) {
    const text = "the overview needs a right on the cluster. Your topics and groups are in the sections above";
    return [heading("Overview"), h("div.card", notice("lock", "Not allowed", text))];
  }
  const [cluster, health, disks] = [poll("cluster", {}, 1000), poll("health", {}, 2000), poll("disks", {}, 10_000)];
  const healthCard = card(
    "Health",
    {},
    loaded(health, (data) => verdict(data, disks.data)),
  );
  return [
    heading("Overview", { tools: cluster.data && h("p.note", "Cluster ", h("code", cluster.data.id)) }),
    h("div.card", loaded(cluster, summary)),
    h(
      "div.columns",
      h("div.column.side", healthCard, disksCard(disks), controllersCard(cluster)),
      h("div.column.wide", brokersCard(cluster), mapCard(cluster), trafficCard()),
    ),
  ];
}

/** @param {Cluster} cluster */
function summary({ brokers, controllers, active_controller: active, topics, partitions, condition }) {
  const up = brokers.filter((broker) => broker.state === "up").length;
  const voters = controllers.filter((controller) => !controller.joining);
  return figures([
    {
      label: "Brokers up",
      value: [up, h("small", ` of ${brokers.length}`)],
      note: up < brokers.length ? `${brokers.length - up} not serving` : "All serving",
      tone: up < brokers.length && "bad",
    },
    {
      label: "Active controller",
      value: active === null ? "None" : [h("small", "Node "), active],
      note:
        active === null
          ? "Nothing can fail over"
          : `${voters.filter((it) => it.up).length} of ${counted(voters.length, "voter")} up`,
      tone: active === null && "bad",
    },
    {
      label: "Topics",
      value: number(topics),
      note: counted(
        brokers.reduce((sum, it) => sum + it.replicas, 0),
        "replica",
      ),
    },
    { label: "Partitions", value: number(partitions), note: conditionStatus(condition) },
  ]);
}

/**
 * @param {Answers["health"]} health
 * @param {Answers["disks"] | undefined} disks
 */
function verdict({ problems, warnings }, disks) {
  const text = h("div", h("h3", "The cluster is healthy"), h("p", "Every broker is up, and every replica is in sync."));
  return [
    problems.length === 0 && h("ul.findings.verdict", h("li.good", icon("good"), text)),
    findings(problems, [...warnings, ...(disks?.warnings ?? [])]),
  ];
}
