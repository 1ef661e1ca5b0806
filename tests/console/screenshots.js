// Pictures of every page, light, dark and narrow, from a cluster with a minute of a shop's traffic behind it.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cardOf, launch, sees, settled, withTab } from "./browser.js";
import { startCluster } from "./cluster.js";

const folder = process.argv[2];
const [browser, cluster] = await Promise.all([launch(), startCluster(3, ["storage.max.bytes=4GiB"])]);

const TIERED = "-c remote.storage.enable=true -c retention.ms=1m -c local.retention.ms=25s -c segment.ms=6s";
/** Each topic's flags, and the records that it is sent a second. */
const TOPICS = Object.entries({
  orders: { flags: `-p 6 ${TIERED} -c retention.bytes=384KiB`, rate: 200 },
  clicks: { flags: "-p 12 -c retention.ms=3d -c retention.bytes=48MiB", rate: 100 },
  payments: { flags: "-p 4 -c retention.min.ms=30d -c retention.ms=90d -c segment.ms=10s", rate: 20 },
  customers: { flags: "-p 3 -c cleanup.policy=compact -c retention.max.ms=365d", rate: 10 },
  shipments: { flags: "-p 8 -c retention.bytes=32MiB", rate: 30 },
});

const pick = (/** @type {string[]} */ items) => items[Math.floor(Math.random() * items.length)];
const upTo = (/** @type {number} */ most) => Math.floor(Math.random() * most);

function record() {
  // A few customers are far busier than the rest, so the partitions differ.
  const key = `customer-${1000 + upTo(1 + upTo(40))}`;
  const item = pick(["oak plank", "birch ply", "cedar post", "larch cladding", "walnut slab"]);
  const value = {
    order: 70_000 + upTo(9999),
    item,
    quantity: 1 + upTo(12),
    total_cents: upTo(90_000),
    currency: "EUR",
  };
  return { key, value: JSON.stringify(value), headers: [{ key: "source", value: pick(["web", "app", "till"]) }] };
}

for (const [name, { flags, rate }] of TOPICS) {
  await cluster.run(`topic create ${name} ${flags}`);
  const input = cluster.keepRunning(`produce ${name} --input jsonl`);
  setInterval(() => {
    const count = (rate / 4) * (1 + Math.sin(Date.now() / 5000) / 3);
    input.write(Array.from({ length: count }, () => `${JSON.stringify(record())}\n`).join(""));
  }, 250).unref();
}
for (const words of ["orders -g billing", "orders -g billing", "shipments -g tracking"])
  cluster.keepRunning(`consume ${words}`);
await sleep(5000);
for (const words of ["analytics --topic=clicks", "ledger-export --topic=payments"])
  await cluster.run(`group seek ${words} --to=end`);
await cluster.run("topic alter clicks -c retention.ms=2d --yes");
await cluster.run("erase customers --key customer-1001 --yes");
await cluster.run("topic trim shipments -p 0 --before 1 --yes").catch(() => {});

await withTab(browser, { expected: /net::ERR_|status of 404/, reducedMotion: "reduce" }, async (page) => {
  const open = async (/** @type {string} */ place) => {
    await page.goto(`${cluster.url}/console/#/${place}`);
    await settled(page);
  };
  const picture = async (/** @type {string} */ name) => {
    for (const [look, colorScheme, width] of /** @type {const} */ ([
      ["dark", "dark", 1360],
      ["narrow", "light", 400],
      ["light", "light", 1360],
    ])) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 860 });
      await page.screenshot({ path: join(folder, `${name}-${look}.png`), fullPage: true });
    }
  };

  await open("overview");
  await sleep(55_000);
  await picture("overview");
  await open("topic?name=orders");
  await page.getByRole("grid").getByRole("row").nth(2).locator(".both").last().dispatchEvent("click");
  const timeline = await cardOf(page, "Retention").boundingBox();
  const clip = { x: 0, y: 0, width: 1360, height: (timeline?.y ?? 0) + (timeline?.height ?? 0) + 15 };
  await page.screenshot({ path: join(folder, "console.png"), fullPage: true, clip });
  await picture("topic");
  await open("records?name=orders");
  await page.locator(".opener").nth(2).click();
  await picture("records");
  for (const [name, place] of Object.entries({
    search: "records?name=orders&partition=every&key=customer-100",
    topics: "topics",
    "topic-minimum": "topic?name=payments",
    groups: "groups",
    group: "group?name=billing",
    audit: "audit",
    missing: "topic?name=nowhere",
  })) {
    await open(place);
    await picture(name);
  }
  await open("overview");
  cluster.type("kill 3");
  await sees(page, /Broker 3 at \S+ is down/);
  await sees(page, "1 not serving");
  await picture("broker-down");
  cluster.type("kill 1");
  await sees(page, "is lost");
  await picture("connection-lost");
  await page.goto(cluster.urlOf(101));
  await settled(page);
  await picture("controller");
});
await Promise.all([browser.close(), cluster.stop()]);
