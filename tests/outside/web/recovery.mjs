// What the page does while the server is away, and when it is back. The server needs no token.

import assert from "node:assert/strict";
import { api, press } from "./lib/admin.mjs";
import { scenario, sees, settled } from "./lib/browser.mjs";
import { send, span, upload } from "./lib/server.mjs";

/** @typedef {import("playwright-core").Page} Page */

const API = /\/api\/v1\//;
const FAILED_REQUEST = /ERR_CONNECTION_REFUSED|status of 50[234]/;
const session = await upload("examples/trace.json");

/** @param {Page} page @param {RegExp} url */
const refuse = (page, url) => page.route(url, (route) => route.abort("connectionrefused"));

/** @param {Page} page */
const recovered = (page) => page.locator("[role=alert]:not(:empty)").first().waitFor({ state: "detached" });

scenario(
  "a page that was opened behind a proxy whose server was away appears by itself",
  async (page) => {
    await page.route(API, (route) => route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }));
    await page.goto(`${session}?view=stats`);
    await sees(page, "[role=alert]", "The server is not answering (status 502)", "goes on by itself");
    await page.unroute(API);
    await sees(page, "[aria-current=page]", "Statistics");
    await page.locator("tbody tr").first().waitFor();
  },
  FAILED_REQUEST,
);

scenario(
  "a view whose own request failed loads again",
  async (page) => {
    for (const [url, route] of /** @type {const} */ ([
      [`${session}?view=timeline`, /\/timeline\?/],
      [`${session}?view=flame`, /\/flamegraph\?/],
      [`${session}?view=stats`, /\/stats\?/],
      ["settings?tab=projects&name=default", /\/usage\?/],
    ])) {
      await refuse(page, route);
      await page.goto(url);
      await sees(page, "[role=alert]", "Cannot reach the server");
      const answer = page.waitForResponse(route);
      await page.unroute(route);
      await answer;
      await recovered(page);
    }
  },
  FAILED_REQUEST,
);

scenario(
  "a live session stays on screen through an outage, and then catches up",
  async (page) => {
    const live = await send("POST", "sessions", { name: "running" });
    await send("PUT", `${live}/batches/0`, { spans: [span("before", 0, 1000)] });
    await page.goto(`${live}?view=stats`);
    await sees(page, "tr", "before");
    await refuse(page, API);
    await sees(page, "[role=alert]", "Cannot reach the server");
    await page.waitForEvent("requestfailed", (request) => request.url().endsWith("/access"));
    await sees(page, "h1", "running");
    await send("PUT", `${live}/batches/1`, { spans: [span("meanwhile", 2000, 1000)] });
    await page.unroute(API);
    await sees(page, "tr", "meanwhile");
    await recovered(page);
  },
  FAILED_REQUEST,
);

scenario(
  "neither a change nor a query that ran out of time is repeated by itself",
  async (page) => {
    await page.clock.install();
    let attempts = 0;
    /** @param {RegExp} url @param {string} code @param {number} status */
    const fail = (url, code, status) =>
      page.route(url, (route) => {
        attempts++;
        return route.fulfill({ status, json: { code, detail: `failed with ${code}` } });
      });
    /** @param {string} text */
    async function staysFailed(text) {
      await sees(page, "[role=alert]", text);
      assert.doesNotMatch(await page.locator("main").innerText(), /by itself/);
      await page.clock.runFor(30_000);
      await settled(page);
    }

    await fail(/\/usage\?/, "timeout", 504);
    await page.goto("settings?tab=projects&name=default");
    await staysFailed("Failed with timeout");
    assert.equal(attempts, 1);

    const recording = await send("POST", "sessions", { name: "recorder" });
    const part = { recording_id: recording.replace("sessions/", ""), number: 1 };
    await send("POST", "sessions", { name: "recorder", part });
    await fail(/\/keep$/, "unavailable", 503);
    await page.goto(`settings?tab=recordings&recording=${part.recording_id}`);
    await press(page, "Keep now");
    await staysFailed("Failed with unavailable");
    assert.equal(attempts, 2);
    await page.unroute(/\/keep$/);
    await press(page, "Try again");
    await sees(page, "[role=status]", "Pinned 2 parts");
    assert.equal((await api("GET", recording)).pinned, true);
  },
  FAILED_REQUEST,
);
