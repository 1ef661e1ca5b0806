// Headless Chromium, and tabs that note whatever a page should never do.

/** @import { Browser, BrowserContextOptions, Locator, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { given, PATIENCE_MS } from "./cluster.js";

/** A name that leads to this machine, as that of a site would after DNS rebinding. No other name resolves. */
export const REBOUND = "rebound.test";

export function launch() {
  const names = `MAP ${REBOUND} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`;
  const args = ["--disable-gpu", "--disable-quic", "--no-proxy-server", `--host-resolver-rules=${names}`];
  return chromium.launch({ executablePath: given("CONSOLE_CHROMIUM"), args, timeout: PATIENCE_MS });
}

/**
 * Gives `use` a tab of its own, and fails if that logs an error, breaks its policy or asks another host for anything.
 * @param {Browser} browser
 * @param {BrowserContextOptions & {expected?: RegExp}} options `expected` matches the errors that the test provokes.
 * @param {(page: Page) => Promise<void>} use
 */
export async function withTab(browser, { expected, ...options }, use) {
  const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const assets = process.env.CONSOLE_ASSETS;
  if (assets) {
    await context.route("**/console/assets/**", (route) => {
      return route.fulfill({ path: join(assets, route.request().url().split("/console/assets/")[1]) });
    });
  }
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  // Chromium logs each violation of the content security policy as an error.
  page.on("console", (line) => {
    // A busy broker may answer 503, and the page then asks again.
    const isExpected = expected?.test(line.text()) || line.text().includes("status of 503");
    if (line.type() === "error" && !isExpected) faults.push(line.text());
  });
  page.on("request", (request) => {
    const { hostname } = new URL(request.url());
    // The pickers of a date field draw themselves from data: addresses, which have no host.
    if (!["127.0.0.1", REBOUND, ""].includes(hostname)) faults.push(`a request for ${request.url()}`);
  });
  try {
    await use(page);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText({ timeout: 5000 }).catch(String));
    throw error;
  } finally {
    await context.close();
  }
  assert.deepEqual(faults, []);
}

/**
 * @param {Page | Locator} within
 * @param {string | RegExp} text
 */
export function sees(within, text) {
  return within.getByText(text).first().waitFor();
}

/**
 * @param {Page} page
 * @param {string} title
 */
export function cardOf(page, title) {
  return page.getByRole("region", { name: title, exact: true });
}

/**
 * Waits until everything on the page has its data.
 * @param {Page} page
 */
export async function settled(page) {
  await page.locator("main:has(h1):not(:has(.loading, [aria-busy=true]))").waitFor();
}

/**
 * Fails if axe-core finds fault with the page.
 * @param {Page} page
 * @param {string[]} [rules] By default, all.
 */
export async function assertAccessible(page, rules) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const faults = await page.evaluate(async (only) => {
    /** @type {typeof axe} */
    const checker = Reflect.get(window, "axe");
    const { violations } = await checker.run({
      preload: false,
      resultTypes: ["violations"],
      ...(only && { runOnly: only }),
    });
    return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}: ${nodes[0].failureSummary}`);
  }, rules);
  assert.deepEqual(faults, [], page.url());
}
