// Who sees what, and a very wide topic. The cluster has one broker, on which records need a login.

/** @import { Browser } from "playwright-core" */
/** @import { Cluster } from "./cluster.js" */
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { cardOf, launch, sees, settled, withTab } from "./browser.js";
import { startCluster } from "./cluster.js";

const password = "correct horse battery";

/** @type {Browser} */
let browser;
/** @type {Cluster} */
let cluster;
const at = (/** @type {string} */ place) => `${cluster.url}/console/#/${place}`;

before(async () => {
  [browser, cluster] = await Promise.all([launch(), startCluster(1, ["console.records.without.login=false"])]);
  for (const topic of ["orders", "payroll"]) {
    await cluster.run(`topic create ${topic}`);
    await cluster.produce(topic, [{ value: `a record of ${topic}` }]);
  }
});

after(() => Promise.all([browser?.close(), cluster?.stop()]));

test("without logins, records need their setting", () =>
  withTab(browser, { expected: /status of 403/ }, async (page) => {
    await page.goto(at("records?name=orders"));
    await sees(page, "console.records.without.login=true");
    assert.equal(await page.evaluate(async () => (await fetch("api/records?topic=orders")).status), 403);
  }));

test("a user sees the topics that it has rights on, and an administrator everything", async () => {
  cluster.env.SKIDWAY_NEW_PASSWORD = password;
  for (const user of ["root", "alice"]) await cluster.run(`user create ${user}`);
  await cluster.run("acl grant root admin --cluster");
  await cluster.run("acl grant alice read --topic orders");
  Object.assign(cluster.env, { SKIDWAY_USER: "root", SKIDWAY_PASSWORD: password });
  await cluster.run("user logins on");
  assert.equal((await fetch(at(""))).status, 401);

  await withTab(
    browser,
    { httpCredentials: { username: "alice", password }, expected: /status of 403/ },
    async (page) => {
      await page.goto(cluster.url);
      await settled(page);
      assert.deepEqual(await page.getByRole("link").allInnerTexts(), ["Topics", "Groups", "Audit log", "orders"]);
      await page.getByRole("link", { name: "orders" }).click();
      await sees(cardOf(page, "Retention"), "Offsets 0");
      await page.getByRole("link", { name: "Browse records" }).click();
      await sees(page, "a record of orders");
      for (const [place, refusal] of [
        ["records?name=payroll", "alice lacks read on topic"],
        ["topic?name=payroll", "alice lacks a permission on topic"],
        ["overview", "needs a right on the cluster"],
        ["audit", "Name a topic"],
      ]) {
        await page.goto(at(place));
        await sees(page, refusal);
      }
      await page.goto(at("topic?name=orders"));
      await settled(page);
      await cluster.run("acl revoke alice read --topic orders");
      await sees(page, "Not allowed");
      await page.getByRole("table").first().waitFor({ state: "detached" });
    },
  );

  await withTab(browser, { httpCredentials: { username: "root", password } }, async (page) => {
    await page.goto(at("audit"));
    await page.getByRole("row", { name: /Permissions revoked .*alice.* root@/ }).waitFor();
  });
});

test("3,000 partitions take a bounded number of rows, and a hidden tab asks for nothing", () =>
  withTab(browser, { httpCredentials: { username: "root", password } }, async (page) => {
    await cluster.run("topic create wide -p 3000");
    const elements = () => page.locator("main *").count();
    await page.clock.install();
    await page.goto(at("overview"));
    await sees(page, "24 of 3,000");
    assert.ok((await elements()) < 1000);

    await page.goto(at("topic?name=wide"));
    await sees(page, "1–16 of 3,000");
    assert.equal(await cardOf(page, "Partitions").getByRole("row").count(), 17);
    await page.getByLabel("Go to partition").fill("2999");
    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: "Records of partition 2999" }).waitFor();
    await page.getByRole("button", { name: "Previous page" }).click();
    await sees(page, "2,984–2,999 of 3,000");
    assert.ok((await elements()) < 1000);

    // A headless tab is never hidden, so it is told that it is.
    await page.evaluate(() => {
      const [real, asked] = [window.fetch, /** @type {string[]} */ ([])];
      Object.defineProperty(document, "hidden", { value: true, configurable: true });
      Object.assign(window, { asked, fetch: (/** @type {string} */ url) => asked.push(url) && real(url) });
    });
    await page.clock.runFor(20_000);
    assert.deepEqual(await page.evaluate("asked"), []);
    await page.evaluate(
      () => Reflect.deleteProperty(document, "hidden") && document.dispatchEvent(new Event("visibilitychange")),
    );
    await page.waitForFunction("asked.some((url) => url.includes('api/topic?'))");
  }));
