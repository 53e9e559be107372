// Where a name leads, on a server that needs tokens and is under a path prefix.

import assert from "node:assert/strict";
import { param, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER, record, send, span, upload } from "./lib/server.mjs";

/** @typedef {import("playwright-core").Page} Page */

const TOKEN = String(process.env.READ_TOKEN);
const TEXT = "one\ntwo\nthree\n";
const BATCH = {
  spans: [span("wait", 0, 50), { ...span("ai", 100, 50), file: "ai.c", line: 2 }, span("ai", 300, 70)],
  sources: [{ file: "ai.c", text: TEXT }],
};

/** @param {Page} page @param {string} url */
async function openSignedIn(page, url) {
  await page.goto(url);
  await page.locator("input[type=password]").fill(TOKEN);
  await page.keyboard.press("Enter");
  await page.getByLabel("Views").waitFor();
}

/** @param {Page} page @param {string} name */
async function leadsOf(page, name) {
  const links = page.getByLabel(`Follow ${name}`, { exact: true }).getByRole("link");
  await links.first().waitFor();
  await settled(page);
  return links.allTextContents();
}

/** @param {Page} page @param {string} title */
const follow = (page, title) => page.locator(".leads").getByRole("link", { name: title, exact: true }).click();

scenario("a span leads to its timeline, flame graph, source, trend and comparison", async (page) => {
  const first = await record({ name: "bot" }, BATCH);
  const second = await record({ name: "bot" }, BATCH);
  await openSignedIn(page, `${first}?view=stats&name=wait`);
  assert.deepEqual(await leadsOf(page, "wait"), ["Timeline", "Flame graph", "Trend"]);

  await page.goto(`${second}?view=stats`);
  await page.getByTitle("ai", { exact: true }).click();
  assert.deepEqual(await leadsOf(page, "ai"), ["Timeline", "Flame graph", "Source", "Trend", "Compare"]);
  const arrivals = {
    Timeline: [".details h2", /^ai$/],
    "Flame graph": [".status", /Total 120 ns/],
    Source: [".listing [aria-current]", /50 ns.*two/],
    Trend: ["main", /2 sessions/],
    Compare: ["main tbody tr", /ai.*120 ns/],
  };
  for (const [title, [selector, text]] of Object.entries(arrivals)) {
    await follow(page, title);
    await sees(page, String(selector), text);
    await page.goBack();
    await sees(page, ".side", "Slowest calls");
  }
});

scenario("leads keep a share link, the range and the metric, and stay within the session", async (page) => {
  const session = await record({ name: "shared" }, BATCH);
  const headers = { authorization: `Bearer ${process.env.ADMIN_TOKEN}` };
  const share = await (await page.request.post(`api/v1/${session}/shares`, { headers, data: {} })).json();
  await page.goto(`${SERVER}${session}?view=stats&name=ai&from_ns=250&to_ns=400&metric=calls#share=${share.secret}`);
  assert.deepEqual(await leadsOf(page, "ai"), ["Timeline", "Flame graph"]);
  await follow(page, "Flame graph");
  await sees(page, ".status", "Total 1 (");
  await page.keyboard.press("ArrowDown");
  assert.deepEqual(await leadsOf(page, "ai"), ["Timeline", "Statistics", "Callers", "Callees"]);
  await follow(page, "Timeline");
  await sees(page, ".details", "70 ns");
  assert.equal(await param(page, "from_ns"), "250");
  assert.equal(await page.evaluate(() => location.hash), `#share=${share.secret}`);
});

scenario("a sampled function leads from its box to its row, its costliest line and its callers", async (page) => {
  await openSignedIn(page, `${await upload("tests/fixtures/pprof/go-cpu.pb.gz")}?metric=samples&view=functions`);
  await page.locator("tbody tr", { hasText: "main.price" }).first().press("Enter");
  await sees(page, ".side", "shop/main.go", "Called by", "main.main");
  await page.locator(".side").getByRole("link", { name: "main.mix" }).click();
  assert.deepEqual(await leadsOf(page, "main.mix"), ["Flame graph", "Source", "Trend", "Callers", "Callees"]);
  await follow(page, "Source");
  await sees(page, '.listing [aria-current][data-line="13"]', "15");
  await follow(page, "Flame graph");
  await page.getByRole("img", { name: "Flame graph" }).click({ position: { x: 600, y: 28 } });
  await follow(page, "Functions");
  await sees(page, "tbody tr[aria-current]", "main.mix", "15");
  assert.equal(await param(page, "metric"), "samples");
});

scenario("a function that was sampled at known times leads to one of them on the timeline", async (page) => {
  const samples = ["idle", "idle", "parse"].map((name, index) => ({
    stack: [name],
    track: "main",
    time_ns: index * 1e6,
  }));
  await openSignedIn(page, `${await record({ name: "timed" }, { samples })}?view=functions&name=parse`);
  await follow(page, "Timeline");
  await sees(page, ".details", "parse");
});

scenario("a function that is never a leaf leads to a sample with it on the stack", async (page) => {
  const samples = ["load", "load", "save"].map((caller, index) => ({
    stack: ["copy", caller, "main"],
    track: "main",
    time_ns: index * 1e6,
  }));
  await openSignedIn(page, `${await record({ name: "callers" }, { samples })}?view=functions&name=save`);
  await follow(page, "Timeline");
  await sees(page, ".details", "1 sample", "save");
  assert.equal(await param(page, "start_ns"), "2000000");
});

scenario("a span that never ended leads to its source, and not to statistics, which leave it out", async (page) => {
  const open_spans = [{ name: "explode", start_ns: 5, file: "ai.c", line: 3 }];
  const batch = { open_spans, messages: [{ text: "last words", time_ns: 100 }], sources: BATCH.sources };
  await openSignedIn(page, `${await record({ name: "crashed" }, batch)}?view=flame&focus=explode&zoom=1`);
  assert.deepEqual(await leadsOf(page, "explode"), ["Timeline", "Source", "Trend", "Callers", "Callees"]);
  await follow(page, "Source");
  await sees(page, ".listing [aria-current]", "95 ns", "three");
});

scenario("calls without durations lead to the trend of their count", async (page) => {
  const session = await send("POST", "uploads?name=untimed", new Blob(["close(3) = 0\n".repeat(7)]));
  await openSignedIn(page, `${session}?view=stats&name=close`);
  await follow(page, "Trend");
  await sees(page, "main tbody tr", "untimed");
  assert.equal(await param(page, "stat"), "count");
});

scenario("a span on the timeline has its leads, wherever the view was when it was chosen", async (page) => {
  const session = await record({ name: "elsewhere" }, BATCH);
  await openSignedIn(page, `${session}?view=timeline&from_ns=0&to_ns=50&track=main&at_ns=310`);
  await sees(page, ".details", "70 ns");
  assert.deepEqual(await leadsOf(page, "ai"), ["Flame graph", "Statistics", "Source", "Trend"]);
  await follow(page, "Statistics");
  await sees(page, "tbody tr[aria-current]", "ai", "120 ns");
});

scenario("in a session that has samples too, a box of spans leads to the span's trend", async (page) => {
  const session = await record({ name: "mixed" }, { ...BATCH, samples: [{ stack: ["f"] }] });
  await openSignedIn(page, `${session}?view=flame&metric=time&focus=ai&zoom=1`);
  await follow(page, "Trend");
  await sees(page, "main tbody tr", "mixed");
  assert.equal(await param(page, "kind"), "span");
});

scenario("at phone width the heading, its buttons and the current tab are on the screen", async (page) => {
  await page.setViewportSize({ width: 390, height: 800 });
  const batch = { ...BATCH, samples: [{ stack: ["f"] }], messages: [{ text: "hello" }] };
  const session = await record({ name: "a long name ".repeat(10), labels: { note: "long ".repeat(30) } }, batch);
  await openSignedIn(page, `${session}?view=messages`);
  await settled(page);
  const parts = [page.locator("h1"), page.locator("[aria-label=Views] [aria-current]")];
  const message = await page.getByRole("cell", { name: "hello" }).boundingBox();
  assert.ok(message && message.width > 350, "a message takes the whole width");
  for (const part of [...parts, ...["Share", "Download"].map((name) => page.getByRole("button", { name }))]) {
    const box = await part.boundingBox();
    assert.ok(box && box.x >= 0 && box.x + box.width <= 391, String(part));
  }
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
});
