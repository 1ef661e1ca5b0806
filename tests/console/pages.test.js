// Every page, on a cluster of three brokers without logins. The last tests kill brokers.

/** @import { Browser, Locator, Page } from "playwright-core" */
/** @import { Cluster } from "./cluster.js" */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { after, before, test } from "node:test";
import { assertAccessible, cardOf, launch, REBOUND, sees, settled, withTab } from "./browser.js";
import { eventually, startCluster } from "./cluster.js";

const GROUP = `a/b#c%2F&d <img src=x onerror="alert(1)">`;
const [KEY, VALUE, HEADER] = ["<b>key</b>", "<script>alert(1)</script><img src=x onerror=alert(2)>", "<i>header</i>"];

/** @type {Browser} */
let browser;
/** @type {Cluster} */
let cluster;
const at = (/** @type {string} */ place) => `${cluster.url}/console/#/${place}`;

before(async () => {
  [browser, cluster] = await Promise.all([launch(), startCluster(3)]);
  const tiered = "-c remote.storage.enable=true -c retention.ms=1h -c local.retention.ms=1s -c segment.bytes=16KiB";
  const topics = ["orders -p 3", "..x", `tiered ${tiered}`];
  await Promise.all(topics.map((topic) => cluster.run(`topic create ${topic}`)));
  const orders = Array.from({ length: 120 }, (_, n) => ({ partition: 0, key: `key-${n}`, value: `order ${n}` }));
  await cluster.produce("orders", orders);
  await cluster.produce("..x", [
    { key: KEY, value: VALUE, headers: [{ key: HEADER, value: HEADER }] },
    { key: "a\u202eb\u0000", value_base64: "AP/+" },
    { key: "", value: "x".repeat(100_000) },
  ]);
  for (const letter of "abc") await cluster.produce("tiered", [{ value: letter.repeat(20_000) }]);
  await cluster.run(["group", "seek", GROUP, "--topic=orders", "--to=20"]);
});

after(() => Promise.all([browser?.close(), cluster?.stop()]));

test("every page opens, is accessible in light and dark, and fits a narrow window", () =>
  withTab(browser, {}, async (page) => {
    await page.goto(cluster.url);
    for (const [place, text] of [
      ["overview", "The cluster is healthy"],
      ["topics", "tiered"],
      ["topic?name=tiered", "local.retention.ms"],
      ["records?name=..x", KEY],
      ["groups", GROUP],
      [`group?name=${encodeURIComponent(GROUP)}`, "Coordinator"],
      ["audit", "3 partitions of 3 replicas"],
      ["nowhere", "There is no such page"],
    ]) {
      await page.goto(at(place));
      await sees(page, text);
      await settled(page);
      await assertAccessible(page);
      await page.emulateMedia({ colorScheme: "dark", reducedMotion: "reduce" });
      await page.setViewportSize({ width: 380, height: 800 });
      await assertAccessible(page, ["color-contrast"]);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= window.innerWidth), place);
      await page.emulateMedia({ colorScheme: "light" });
      await page.setViewportSize({ width: 1360, height: 900 });
    }
  }));

test("records and names are text, whatever they hold", () =>
  withTab(browser, {}, async (page) => {
    await page.goto(at("topics"));
    await page.getByRole("link", { name: "..x" }).click();
    await page.getByRole("link", { name: "Browse records" }).click();
    for (const offset of ["0", "1", "2"]) await page.getByRole("button", { name: offset, exact: true }).click();
    const shown = await page.locator("pre").allTextContents();
    assert.deepEqual(shown.slice(1), ["a\\u{202e}b\\u{0}", "00 ff fe", KEY, VALUE, HEADER, HEADER]);
    assert.equal(shown[0].length, 16 << 10);
    await sees(page, /Clipped to the first 16.KiB of 97.7.KiB/);
    assert.equal(await page.locator("main :is(script, img, b, pre i)").count(), 0);

    await page.goto(at("groups"));
    await page.getByRole("link", { name: GROUP }).click();
    await page.getByRole("heading", { name: GROUP }).waitFor();
    await page.getByRole("row", { name: /^orders 0 – 20 120 100 / }).waitFor();
  }));

test("records are found by offset, time and key, and the tail is followed", () =>
  withTab(browser, {}, async (page) => {
    const show = () => page.getByRole("button", { name: "Show" }).click();
    await page.goto(at("records?name=orders"));
    await sees(page, "at offsets 70–119");
    await page.getByRole("button", { name: "Older" }).click();
    await sees(page, "at offsets 20–69, newest first");
    await page.getByRole("button", { name: "Newer" }).click();
    await sees(page, "at offsets 70–119, newest first");

    await page.getByLabel("Begin at").selectOption("offset");
    await page.getByRole("textbox", { name: "Offset" }).fill("100");
    await show();
    await sees(page, "20 records at offsets 100–119");
    await page.getByLabel("Begin at").selectOption("time");
    await page.getByLabel("Your local time").fill("2001-02-03T04:05:06");
    await show();
    await sees(page, "at offsets 0–49");

    await page.getByLabel("Key contains").fill("key-");
    await show();
    await sees(page, "70 offsets still to search");
    await page.getByRole("button", { name: "Search on" }).click();
    await sees(page, "100 records with key- in the key");
    await page.getByLabel("Key contains").fill("key-11");
    await show();
    await sees(page, /11 records with key-11 .* reached the end/);

    await page.getByRole("button", { name: "Follow the tail" }).click();
    await sees(page, "newest first");
    const fresh = ["other", "key-11"].map((key) => ({ partition: 0, key, value: `fresh ${key}` }));
    await cluster.produce("orders", fresh);
    await sees(page, "fresh key-11");
    assert.equal(await page.getByText("fresh other").count(), 0);
  }));

test("a key is found without knowing its partition", () =>
  withTab(browser, {}, async (page) => {
    await cluster.run("topic create wide -p 3");
    // More than one request reads, ahead of the match.
    const filler = Array.from({ length: 40 }, () => ({ partition: 1, key: "filler", value: "x".repeat(900_000) }));
    const wanted = [1, 2, 2].map((partition, n) => ({ partition, key: `${KEY}-${n}`, value: `wanted ${n}` }));
    await cluster.produce("wide", [{ partition: 0, key: "other", value: "" }, ...filler, ...wanted]);
    const searchOn = page.getByRole("button", { name: "Search on" });
    const finish = (/** @type {string} */ result) =>
      eventually("the end of the search", async () => {
        await searchOn.dispatchEvent("click");
        return page.getByText(`${result} in a key. Every partition has been searched`).isVisible();
      });

    await page.goto(at("records?name=wide"));
    await page.getByLabel("Key contains").fill(KEY);
    await page.getByRole("button", { name: "Show" }).click();
    await sees(page, "No key matches");
    await page.getByRole("button", { name: "Search every partition" }).click();
    await finish(`2 partitions with ${KEY}`);
    assert.deepEqual(await page.locator("td.key").allTextContents(), [`${KEY}-0`, `${KEY}-1`]);
    await page.getByRole("row", { name: /^Partition 1 40 / }).waitFor();
    await assertAccessible(page);

    await page.getByLabel("Key contains").fill("-2");
    await page.getByRole("button", { name: "Show" }).click();
    await finish("1 partition with -2");
    await page.getByRole("link", { name: "Partition 2" }).click();
    await sees(page, "1 record with -2 in the key");
    await sees(page, "wanted 2");
  }));

/**
 * @param {Page} page
 * @param {Locator} target
 */
async function tabTo(page, target) {
  await target.waitFor();
  await eventually(`the focus on ${target}`, async () => {
    await page.keyboard.press("Tab");
    return target.evaluate((element) => element === document.activeElement);
  });
}

test("the keyboard alone reaches a tiered topic's segments, and a refresh disturbs nothing", () =>
  withTab(browser, {}, async (page) => {
    await page.goto(cluster.url);
    for (const name of ["Topics", "tiered"]) {
      await tabTo(page, page.getByRole("link", { name, exact: true }));
      await page.keyboard.press("Enter");
      await page.getByRole("heading", { name }).waitFor();
    }
    await page.getByRole("gridcell", { name: /^Offsets 1\. In the object store/ }).waitFor();
    const [grid, fate] = [page.getByRole("grid"), page.locator(".fate")];
    await tabTo(page, grid);
    await page.keyboard.press("ArrowRight");
    await sees(fate, "Offsets 1");
    assert.match(await fate.innerText(), /In the object store.*In 5\d.min.*retention\.ms \(1.h\)/s);
    await cardOf(page, "Settings")
      .getByRole("row", { name: /^retention\.ms 1.h ?3600000 This topic/ })
      .waitFor();

    await page.evaluate(() => {
      window.scrollTo(0, 200);
      getSelection()?.selectAllChildren(/** @type {Element} */ (document.querySelector(".fate .value")));
    });
    const text = await fate.innerText();
    await eventually("a refresh", async () => (await fate.innerText()) !== text);
    const state = await page.evaluate(() => [document.activeElement?.role, String(getSelection()), window.scrollY]);
    assert.deepEqual(state, ["grid", "Offsets 1", 200]);

    await tabTo(page, fate.getByRole("link"));
    await page.keyboard.press("Enter");
    await sees(page, "b".repeat(100));
  }));

/** @param {import("node:http").Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

test("a page of another origin reads nothing", async () => {
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<p>Elsewhere"));
  const records = `${cluster.url}/console/api/records?topic=orders`;
  const expected = /CORS policy|Failed to load resource|frame-ancestors|X-Frame-Options/;
  await withTab(browser, { expected }, async (page) => {
    await page.goto(await listen(site));
    for (const mode of /** @type {const} */ (["cors", "no-cors"])) {
      const reading = page.evaluate(({ url, mode }) => fetch(url, { mode }).then((it) => it.text()), {
        url: records,
        mode,
      });
      await assert.rejects(reading, /Failed to fetch/);
    }
    const framed = await page.evaluate((src) => {
      const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src }));
      return new Promise((resolve) => frame.addEventListener("load", () => resolve(true)));
    }, at("topics"));
    assert.ok(framed && !page.frames()[1].url().startsWith(cluster.url));
    await page.evaluate((url) => location.assign(url), records);
    await sees(page, "does not answer requests that another web site makes");

    await page.goto(records.replace("127.0.0.1", REBOUND));
    await sees(page, "console.hosts");
    // The same address works for the user.
    await page.goto(records);
    await sees(page, "order 119");
  }).finally(() => site.close());
});

test("it works under a proxy's path, and notices a connection that falls silent", async () => {
  let isSilent = false;
  const proxy = createServer(({ url = "", headers }, response) => {
    if (!url.startsWith("/behind/")) return response.writeHead(404).end();
    if (isSilent) return;
    const onward = request(cluster.url + url.slice("/behind".length), { headers }, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    onward.on("error", () => response.destroy()).end();
  });
  await withTab(browser, {}, async (page) => {
    await page.goto(`${await listen(proxy)}/behind/`);
    await page.getByRole("link", { name: "Topics" }).click();
    await sees(page, "each key's latest");
    isSilent = true;
    await sees(page.getByRole("alert"), "The connection to broker 1 is lost");
    isSilent = false;
    await sees(page, "Live from broker 1");
  }).finally(() => proxy.close().closeAllConnections());
});

test("a controller names the brokers, and a broker's death appears", () =>
  withTab(browser, {}, async (page) => {
    await page.goto(cluster.urlOf(101));
    await page.getByRole("link", { name: "Open on broker 1" }).click();
    await sees(page, "The cluster is healthy");
    await cardOf(page, "Disks").getByText("Broker 3").waitFor();
    const produced = cardOf(page, "Throughput").locator("dd").first();
    await eventually("a rate", async () => {
      await cluster.produce("orders", [{ partition: 1, value: "x".repeat(50_000) }]);
      return /KiB/.test(await produced.innerText());
    });

    const cells = (/** @type {string} */ role) => page.locator(`[title^="orders/"][title$="on broker 3: ${role}"]`);
    await cells("leads").first().waitFor();
    cluster.type("kill 3");
    await cardOf(page, "Brokers")
      .getByRole("row", { name: /^3 Down/ })
      .waitFor();
    await sees(cardOf(page, "Health"), /Broker 3 at \S+ is down/);
    await eventually("the ISRs", async () => (await cells("out of sync").count()) === 3);
    assert.equal(await page.locator('[title^="orders/"][title$=": leads"]').count(), 3);
    await page.goto(at("topic?name=orders"));
    await cardOf(page, "Partitions").getByRole("img", { name: "Broker 3: out of sync" }).first().waitFor();
    cluster.type("start 3");
    await cardOf(page, "Partitions")
      .getByRole("img", { name: /Broker 3: (in sync|leader)/ })
      .first()
      .waitFor();
  }));

test("a lost connection is announced, the other brokers are offered, and the page recovers", () =>
  withTab(browser, { expected: /net::ERR_/ }, async (page) => {
    await page.goto(at("topics"));
    await sees(page, "orders");
    cluster.type("kill 1");
    const banner = page.getByRole("alert");
    await sees(banner, "The connection to broker 1 is lost");
    await sees(page, "orders");
    const offer = await banner.getByRole("link", { name: "Open on broker 2" }).getAttribute("href");
    assert.equal(offer, `${cluster.urlOf(2)}/console/#/topics`);

    await cluster.run("topic create meanwhile");
    cluster.type("start 1");
    await sees(page, "meanwhile");
    await sees(page, "Live from broker 1");
    assert.equal(await banner.innerText(), "");
  }));
