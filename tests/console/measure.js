// How long the pages take with a topic of 3,000 partitions on three brokers: the median of five loads, from asking for
// the page until all of it has its data.

import { launch, settled, withTab } from "./browser.js";
import { startCluster } from "./cluster.js";

const [browser, cluster] = await Promise.all([launch(), startCluster(3)]);
await cluster.run("topic create wide -p 3000");
await cluster.produce(
  "wide",
  Array.from({ length: 160 }, (_, n) => ({ partition: n % 16, value: `record ${n}` })),
);
await cluster.run("cluster health --wait");

await withTab(browser, {}, async (page) => {
  for (const place of ["overview", "topics", "topic?name=wide", "records?name=wide"]) {
    const times = [];
    while (times.length < 5) {
      await page.goto("about:blank");
      const start = performance.now();
      await page.goto(`${cluster.url}/console/#/${place}`, { waitUntil: "commit" });
      await page.waitForFunction(() => document.querySelector("main:has(h1):not(:has(.loading))"));
      times.push(performance.now() - start);
      await settled(page);
    }
    const median = times.sort((a, b) => a - b)[2];
    console.log(`${place}: ${Math.round(median)} ms, ${await page.locator("*").count()} elements`);
  }
});
await Promise.all([browser.close(), cluster.stop()]);
