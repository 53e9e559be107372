// Choosing and finding spans on the timeline.

import assert from "node:assert/strict";
import { onTimeline, param, scenario, sees, settled } from "./lib/browser.mjs";
import { record, send, span } from "./lib/server.mjs";

/** @typedef {import("./lib/browser.mjs").Page} Page */

/** @param {Page} page */
const canvasOf = (page) => page.getByRole("img", { name: "Timeline" });

/** Waits until the panel describes the span with this attribute. @param {Page} page @param {string} tag */
const seesTagged = (page, tag) => sees(page, ".details dd", new RegExp(`^${tag}$`));

scenario("a flow's link selects the span at its other end, and every flow is listed", async (page) => {
  const times = Array.from({ length: 139 }, (_, index) => 1000 + index * 1000);
  const launches = times.map((ns, index) => ({ ...span("launch", ns, 100), attributes: { tag: `launch ${index}` } }));
  const kernels = times.map((ns) => ({ ...span("kernel", ns + 300, 500), track: "gpu" }));
  const flows = times.map((ns) => ({ from: { track: "main", time_ns: ns }, to: { track: "gpu", time_ns: ns + 300 } }));
  const session = await record(
    { name: "launches" },
    { spans: [span("step", 0, 150_000), ...launches, ...kernels], flows },
  );
  await page.goto(session);
  await settled(page);
  await canvasOf(page).click(onTimeline(0.5, 0));
  await sees(page, ".details", "139 flows");
  assert.equal(await page.locator(".flows tbody tr").count(), 139);

  await page.locator(".flows tbody tr").last().getByRole("link", { name: "gpu" }).click();
  await sees(page, ".details", "kernel", "1 flow");
  await page.locator(".flows").getByRole("link", { name: "main" }).press("Enter");
  await seesTagged(page, "launch 138");
  await page.goBack();
  await sees(page, ".details h2", "kernel");
  await page.goto(`${session}?view=timeline&track=main&at_ns=8050`);
  await seesTagged(page, "launch 7");
  assert.equal(await param(page, "span"), "launch");
});

scenario("the URL finds the very span, although its parent and its siblings have the same times", async (page) => {
  const nested = ["outer", "detach", "detach"].map((name, depth) => ({
    ...span(name, 0, 1000),
    depth,
    self_ns: depth === 2 ? 1000 : 0,
    attributes: { tag: `depth ${depth}` },
  }));
  const twins = [0, 1].map((nth) => ({
    ...span("twin", 1500, 0),
    depth: 0,
    self_ns: 0,
    attributes: { tag: `twin ${nth}` },
  }));
  const last = { ...span("last", 1900, 100), depth: 0, self_ns: 100 };
  await page.goto(await record({ name: "alike" }, { spans: [...nested, ...twins, last] }));
  for (const row of [1, 2, 0]) {
    await settled(page);
    await canvasOf(page).click(onTimeline(0.25, row));
    await seesTagged(page, `depth ${row}`);
    await page.reload();
    await seesTagged(page, `depth ${row}`);
  }
  await settled(page);
  await page.keyboard.press("j");
  await seesTagged(page, "depth 1");
  await page.keyboard.press("k");
  await page.keyboard.press("l");
  await seesTagged(page, "twin 0");
  await page.locator(".details").getByRole("link", { name: "Next" }).click();
  await seesTagged(page, "twin 1");
  await page.reload();
  await seesTagged(page, "twin 1");
});

scenario("Enter and Shift+Enter visit every match, ties included", async (page) => {
  const starts = [100, 200, 200, 200, 300];
  const calls = starts.map((ns) => span("getAttribute", ns, 0));
  const spans = [span("root", 0, 1000), ...calls, { ...span("getAttribute", 200, 0), track: "other" }];
  await page.goto(await record({ name: "ties" }, { spans }));
  const search = page.getByRole("searchbox");
  await search.fill("getattr");
  await sees(page, "[role=status]", "6 matches");
  const visited = new Set();
  for (const [key, numbers] of Object.entries({ Enter: [1, 2, 3, 4, 5, 6, 1], "Shift+Enter": [6, 5, 4, 3, 2, 1] })) {
    for (const number of numbers) {
      await search.press(key);
      await sees(page, "[role=status]", `${number} of 6`);
      visited.add(`${await param(page, "track")} ${await param(page, "start_ns")} ${await param(page, "nth")}`);
    }
  }
  assert.equal(visited.size, 6);
});

scenario("the search finds attributes, and a URL with a search goes to the first match", async (page) => {
  const spans = ["a.png", "Needle.png", "c.png"].map((text, index) => ({
    ...span("load", index * 1e6, 1000),
    attributes: { text },
  }));
  await page.goto(`${await record({ name: "texts" }, { spans })}?view=timeline&q=needle`);
  await seesTagged(page, "Needle.png");
  await sees(page, "[role=status]", "1 of 1");
  assert.deepEqual([await param(page, "from_ns"), await param(page, "to_ns")], ["999500", "1001500"]);
  await page.getByRole("searchbox").fill("haystack");
  await sees(page, "[role=status]", "No span matches");
  await page.locator(".leads").getByRole("link", { name: "Statistics" }).click();
  await sees(page, ".side h2", "load");
});

scenario("open spans are listed, and a selected one shows its duration once it ends", async (page) => {
  const session = await send("POST", "sessions", { name: "hanging" });
  const open_spans = [{ name: "upload", track: "io", start_ns: 2000 }];
  await send("PUT", `${session}/batches/0`, { spans: [span("done", 0, 5000)], open_spans });
  await page.goto(session);
  await page.getByRole("button", { name: "1 open span" }).click();
  await page.reload();
  await page.locator(".open-spans tr", { hasText: "upload" }).filter({ hasText: "3.00 µs" }).press("Enter");
  await sees(page, ".details", "upload", "Open", "3.00 µs");
  await page.keyboard.press("Escape");
  await page.locator(".open-spans [aria-current]").waitFor({ state: "detached" });
  await page.locator(".open-spans tr", { hasText: "upload" }).click();
  await sees(page, ".open-spans [aria-current]", "upload");
  await send("PUT", `${session}/batches/1`, { spans: [{ ...open_spans[0], duration_ns: 7000 }], open_spans: [] });
  await sees(page, ".details", "Duration7.00 µs");
  await sees(page, ".open-spans", "No span is open now");
  assert.equal(await param(page, "duration_ns"), "7000");
});

scenario("a span that begins with a trace's last event is a dashed bar", async (page) => {
  const thread = { pid: 1, tid: 1 };
  const events = [
    { ...thread, ph: "X", name: "before", ts: 0, dur: 100 },
    { ...thread, ph: "B", name: "hang", ts: 100 },
  ];
  await page.goto(await send("POST", "uploads", events));
  await settled(page);
  const dashes = await canvasOf(page).evaluate((/** @type {HTMLCanvasElement} */ canvas) => {
    const edge = canvas.getContext("2d")?.getImageData(canvas.width - 70, 29, 60, 1).data ?? [];
    const isRed = Array.from({ length: 60 }, (_, x) => edge[4 * x] > 150 && edge[4 * x + 1] < 80);
    return isRed.filter((red, x) => red && !isRed[x - 1]).length;
  });
  assert.ok(dashes >= 8, `${dashes} dashes`);
  await canvasOf(page).click(onTimeline(0.97, 0));
  await sees(page, ".details", "hang", "Open");
});

scenario("a folded track is in the URL, and a match in it unfolds it", async (page) => {
  await page.goto(await record({ name: "deep" }, { spans: [span("outer", 0, 1000), span("inner", 100, 500)] }));
  /** @param {number} rows */
  const shows = (rows) => page.locator(`.surface > [style="height: ${34 + rows * 18}px;"]`).waitFor();
  await shows(2);
  await canvasOf(page).click({ position: { x: 50, y: 38 } });
  assert.equal(await param(page, "fold"), "main");
  await page.reload();
  await shows(1);
  await page.getByRole("searchbox").fill("inner");
  await page.getByRole("button", { name: "Next match" }).click();
  await shows(2);
  await page.keyboard.press("c");
  await shows(1);
});
