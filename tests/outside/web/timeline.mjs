// The timeline.

import assert from "node:assert/strict";
import { onTimeline, openTab, param, scenario, sees, settled } from "./lib/browser.mjs";
import { record, send, span } from "./lib/server.mjs";

scenario("the list and the timeline follow a live session", async (page) => {
  await page.goto("./");
  await settled(page);
  const session = await send("POST", "sessions", { name: "running" });
  await page.locator("tr", { hasText: "live" }).getByText("running").click();
  await sees(page, ".lead", "The capture is running");
  await send("PUT", `${session}/batches/0`, { spans: [span("first", 0, 1000)] });
  await page.getByLabel("Follow").waitFor();
  await Promise.all([
    page.waitForResponse((response) => Number(new URL(response.url()).searchParams.get("to_ns")) > 10_000),
    send("PUT", `${session}/batches/1`, { spans: [span("second", 1000, 9000)] }),
  ]);
  await settled(page);
  await page.getByRole("img", { name: "Timeline" }).hover(onTimeline(0.9, 0));
  await sees(page, "[role=tooltip]", "second");
  await send("POST", `${session}/finish`, { batches: 2 });
  await sees(page, ".title", "complete", "2 spans");
});

scenario("a lane gives back the rows of open spans when the session ends", async (page) => {
  const session = await send("POST", "sessions", { name: "shrinking" });
  const open_spans = [1, 2, 3].map((start_ns) => ({ name: "busy", track: "main", start_ns }));
  await send("PUT", `${session}/batches/0`, { spans: [span("done", 0, 1000)], open_spans });
  await page.goto(session);
  /** @param {number} rows */
  const shows = (rows) => page.locator(`.surface > [style="height: ${34 + rows * 18}px;"]`).waitFor();
  await shows(4);
  await send("PUT", `${session}/batches/1`, { open_spans: [] });
  await send("POST", `${session}/finish`, { batches: 2 });
  await shows(1);
});

scenario("the timeline hovers, selects, zooms and pans, and keeps its range in the URL", async (page) => {
  const spans = [
    { name: "request", track: "a", start_ns: 0, duration_ns: 1_000_000 },
    { name: "parse", track: "a", start_ns: 400_000, duration_ns: 200_000, attributes: { size: 7 } },
    { name: "store", track: "b", start_ns: 700_000, duration_ns: 100_000 },
    { name: "stuck", track: "b", start_ns: 900_000, open: true },
  ];
  const flows = [{ name: "handover", from: { track: "a", time_ns: 500_000 }, to: { track: "b", time_ns: 700_000 } }];
  await page.goto(await record({ name: "flows" }, { spans, flows }));
  await settled(page);
  const canvas = page.getByRole("img", { name: "Timeline" });
  await canvas.hover(onTimeline(0.95, 2.6));
  await sees(page, "[role=tooltip]", "stuck", "Open");
  await canvas.click(onTimeline(0.5, 1));
  await sees(page, ".details", "parse", "200 µs", "size7", "handover", "b at 700 µs");

  await page.keyboard.press("f");
  assert.deepEqual([await param(page, "from_ns"), await param(page, "to_ns")], ["300000", "700000"]);
  await page.keyboard.press("d");
  await page.waitForURL(({ searchParams }) => Number(searchParams.get("from_ns")) > 300_000);
  await page.keyboard.press("w");
  await page.waitForURL(({ searchParams: got }) => Number(got.get("to_ns")) - Number(got.get("from_ns")) < 300_000);
  await page.reload();
  await sees(page, ".details", "parse");
  await page.goBack();
  await settled(page);
  assert.equal(await param(page, "from_ns"), null);

  await canvas.dragTo(canvas, {
    sourcePosition: onTimeline(0.5, -1.5).position,
    targetPosition: onTimeline(0.75, -1.5).position,
  });
  // The last 80 of the 1,090 pixels are kept for the open span.
  const expected = [0.5, 0.75].map((share) => (share * 1090 * 1_000_001) / 1010);
  const picked = [await param(page, "from_ns"), await param(page, "to_ns")].map(Number);
  assert.deepEqual(picked, [Math.floor(expected[0]), Math.ceil(expected[1])]);
  await page.keyboard.press("Escape");
  await openTab(page, "Statistics");
  assert.deepEqual(await page.locator("td.name").allTextContents(), ["store"]);
});
