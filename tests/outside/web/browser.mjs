// One headless Chromium for a script's tests, and ways to put sessions on the server under test.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { openAsBlob } from "node:fs";
import { createRequire } from "node:module";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";

/** @typedef {import("playwright-core").Page} Page */

/** Unlike `import`, `require` looks in NODE_PATH. @type {typeof import("playwright-core")} */
const { chromium } = createRequire(import.meta.url)("playwright-core");

export const SERVER = `${process.env.SERVER?.replace(/\/$/, "")}/`;

/** Where a page may go. */
const HOSTS = process.env.ISSUER ? [SERVER, `${process.env.ISSUER}/`] : [SERVER];

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  // Playwright turns off background networking itself. With no name resolved, nothing else can leave loopback.
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2",
  ],
});
after(() => browser.close());

/** @param {string} relative To the repository. */
export const path = (relative) => fileURLToPath(new URL(`../../../${relative}`, import.meta.url));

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

/** @param {string} method @param {string} route @param {object} body @returns {Promise<string>} The session's path. */
export async function send(method, route, body) {
  const token = process.env.INGEST_TOKEN;
  const response = await fetch(`${SERVER}api/v1/${route}`, {
    method,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: body instanceof Blob || body instanceof FormData ? body : JSON.stringify(body),
  });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text && `sessions/${JSON.parse(text).id}`;
}

/** @param {string[]} files Within the repository. */
export async function upload(...files) {
  const form = new FormData();
  for (const file of files) form.append("file", await openAsBlob(path(file)), file.split("/").at(-1));
  return send("POST", "uploads", form);
}

/** A span of a JSON batch. @param {string} name @param {number} start_ns @param {number} duration_ns */
export const span = (name, start_ns, duration_ns) => ({ name, track: "main", start_ns, duration_ns });

/**
 * An ended session of one JSON batch.
 * @param {object} creation @param {object} batch
 */
export async function record(creation, batch, ending = {}) {
  const session = await send("POST", "sessions", creation);
  await send("PUT", `${session}/batches/0`, batch);
  await send("POST", `${session}/finish`, { batches: 1, ...ending });
  return session;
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
