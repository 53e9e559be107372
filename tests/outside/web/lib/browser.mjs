// One headless Chromium for a script's tests, and ways to look at its page.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchChromium } from "./launch.mjs";
import { SERVER } from "./server.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** Where a page may go. */
const HOSTS = process.env.ISSUER ? [SERVER, `${process.env.ISSUER}/`] : [SERVER];

const browser = await launchChromium();
after(() => browser.close());

/**
 * A test with a new profile. It fails on any error in the console but the expected ones, and on any other host.
 * @param {string} name @param {(page: Page) => Promise<void>} steps @param {RegExp} [expected]
 */
export function scenario(name, steps, expected) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, baseURL: SERVER });
    context.setDefaultTimeout(60_000);
    const page = await context.newPage();
    /** @type {string[]} */
    const errors = [];
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && errors.push(message.text()));
    page.on("pageerror", (error) => errors.push(String(error.stack)));
    page.on("request", (request) => {
      if (!HOSTS.some((host) => request.url().startsWith(host))) errors.push(`fetched ${request.url()}`);
    });
    try {
      await steps(page);
    } finally {
      await context.close();
      assert.deepEqual(
        errors.filter((error) => !expected?.test(error)),
        [],
      );
    }
  });
}

/**
 * Waits until an element that has all these texts is there.
 * @param {Page} page @param {string} selector @param {(string | RegExp)[]} texts
 */
export async function sees(page, selector, ...texts) {
  const matching = texts.reduce((found, hasText) => found.filter({ hasText }), page.locator(selector));
  await matching.first().waitFor();
}

/** Waits until nothing loads and the canvas is drawn. @param {Page} page */
export async function settled(page) {
  await page.locator("main[aria-busy=false]").waitFor();
  await page.evaluate(async () => {
    for (let quiet = 0; quiet < 3;) {
      await new Promise(requestAnimationFrame);
      quiet = document.querySelector("[aria-busy=true]") ? 0 : quiet + 1;
    }
  });
}

/** @param {Page} page @param {string} name */
export async function openTab(page, name) {
  await page.locator(".tabs").getByRole("link", { name, exact: true }).click();
  await sees(page, "[aria-current=page]", name);
  await settled(page);
}

/** @param {Page} page */
export const tabsOf = (page) => page.getByLabel("Views").getByRole("link").allTextContents();

/**
 * Asks the page itself, since `page.url()` may learn of a change only after the input that made it has returned.
 * @param {Page} page @param {string} name
 */
export const param = (page, name) => page.evaluate((name) => new URLSearchParams(location.search).get(name), name);

/**
 * The place of a row of the timeline's first lane, a share of the way across.
 * @param {number} share @param {number} row
 */
export const onTimeline = (share, row) => ({ position: { x: 190 + share * 1090, y: 38 + row * 18 } });
