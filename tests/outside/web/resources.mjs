// The views of frames, kernels and memory.

import assert from "node:assert/strict";
import { readdir } from "node:fs/promises";
import { param, scenario, sees, settled } from "./lib/browser.mjs";
import { path, send, upload } from "./lib/server.mjs";
import { Batch } from "./lib/protobuf.mjs";

/** @typedef {import("playwright-core").Page} Page */

const MS = 1e6;

/** @param {Page} page @param {string} selector */
const rowsOf = (page, selector) =>
  page
    .locator(`${selector} tbody tr`)
    .evaluateAll((rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent).join(" | ")));

/**
 * Frames of 10 ms, of which `update` takes 3 and `ai` 2 inside it. In the frame at 50 ms `ai` takes 20 ms more. The frame
 * at 120 ms waits 40 ms for a lock, and its `present` runs 1 ms into the next.
 * @param {number} count
 */
function game(count) {
  const batch = new Batch();
  for (let index = 0, start = 0; index < count; index++) {
    const [hitch, stall] = [index === 5 ? 20 * MS : 0, index === 10 ? 40 * MS : 0];
    const length = 10 * MS + hitch + stall;
    batch.interval("frame", "Frame", null, start, length);
    batch.span("update", "main", start + 2 * MS, 3 * MS + hitch + stall);
    batch.span("ai", "main", start + 2 * MS, 2 * MS + hitch);
    if (stall) {
      batch.span("load", "streamer", start - 4 * MS, 48 * MS);
      batch.interval("lock_hold", "assets", "streamer", start - 4 * MS, 48 * MS);
      batch.interval("lock_wait", "assets", "main", start + 4 * MS, stall);
      batch.span("present", "main", start + length - 2 * MS, 3 * MS);
    }
    start += length;
  }
  return batch.record("game");
}

scenario("the slowest frame shows what differs, clipped to the frame, with the lock's holder", async (page) => {
  await page.goto(`${await game(20)}?view=frames`);
  await sees(
    page,
    ".frame-panel",
    "120.000 ms took 50.0 ms",
    "+40.0 ms against a typical frame of 10.0 ms",
    "mean of 5",
  );
  assert.deepEqual(await rowsOf(page, ".own-thread"), [
    "update | +40.0 ms | 41.0 ms | 1.00 ms | 1 | 1",
    "Waiting for assets, held by streamer | +40.0 ms | 40.0 ms | 0 ns | 1 | 0",
    "Outside any span | -2.00 ms | 5.00 ms | 7.00 ms | – | –",
    "present | +2.00 ms | 2.00 ms | 0 ns | 1 | 0",
    "ai | 0 ns | 2.00 ms | 2.00 ms | 1 | 1",
  ]);
  assert.deepEqual(await rowsOf(page, ".other-threads"), ["load | +44.0 ms | 44.0 ms | 0 ns | 0 | 0"]);

  await page.getByLabel("On the thread").selectOption("streamer");
  await sees(page, ".own-thread tr", "load", "+44.0 ms");
  await page.locator(".own-thread tr", { hasText: "load" }).press("Enter");
  await page.getByLabel("Follow load").getByText("Flame graph").click();
  await sees(page, ".status", "Total 44.0 ms");
});

scenario("the chart of frames has a scale and a time axis, and works by clicks and keys", async (page) => {
  await page.goto(`${await game(20)}?view=frames`);
  const chart = page.getByRole("group", { name: "Frame times of Frame" });
  await sees(page, ".column-chart", "40.0 ms", "200 ms");
  await chart.press("ArrowDown");
  await sees(page, ".frame-panel", "50.000 ms took 30.0 ms");
  assert.equal((await rowsOf(page, ".own-thread"))[0], "ai | +20.0 ms | 22.0 ms | 2.00 ms | 1 | 1");
  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("ArrowRight");
  await sees(page, ".frame-panel", "170.000 ms took 10.0 ms");
  await page.reload();
  await sees(page, ".own-thread", "present");
  assert.ok((await rowsOf(page, ".own-thread")).includes("present | +1.00 ms | 1.00 ms | 0 ns | 0 | 0"));

  const { width } = await chart.evaluate((plot) => plot.getBoundingClientRect().toJSON());
  await chart.click({ position: { x: (width * 65) / 260, y: 100 } });
  await sees(page, ".frame-panel", "50.000 ms took 30.0 ms");
  await page.keyboard.press("Enter");
  await sees(page, "[aria-current=page]", "Timeline");
  assert.equal(await param(page, "start_ns"), String(50 * MS));
});

scenario("the chart covers a session that has more frames than pixels", async (page) => {
  await page.goto(`${await game(3000)}?view=frames`);
  await sees(page, ".prose", "The slowest frame of each pixel", "25 s", "+40.0 ms against a typical frame of 10.0 ms");
  await sees(page, ".column-readout", "50.0 ms", "at 120.000 ms");
  await page.getByRole("group", { name: "Frame times of Frame" }).press("End");
  await sees(page, ".frame-panel h2", /The frame at 30\.0\d+ s/);
});

scenario("the frames of a live session grow, and the chosen one stays", async (page) => {
  const session = await send("POST", "sessions", { name: "running" });
  /** @param {number} number @param {number[]} lengths */
  function addFrames(number, lengths) {
    const batch = new Batch();
    lengths.forEach((ms, index) => {
      const start = (3 * number + index) * 100 * MS;
      batch.interval("frame", "Frame", null, start, ms * MS);
      batch.span("draw", "main", start, ms * MS);
    });
    return batch.put(session, number);
  }
  await addFrames(0, [10, 30, 10]);
  await page.goto(`${session}?view=frames`);
  await sees(page, ".own-thread tr", "draw", "+20.0 ms");
  await page.getByLabel("On the thread").focus();
  await addFrames(1, [10, 90, 10]);
  await sees(page, ".figures", /Frames6/, "90.0 ms");
  await sees(page, ".frame-panel h2", "took 30.0 ms");
  assert.equal(await page.locator("select:focus").count(), 1);
});

scenario("a lock's longest wait names its holder", async (page) => {
  await page.goto(`${await game(20)}?view=locks`);
  await page.locator("tbody tr").first().press("Enter");
  await sees(page, ".side", "Longest waits");
  assert.equal((await rowsOf(page, ".side"))[0], "40.0 ms | 124.000 ms | main | streamer");
  await page.getByLabel("Follow assets").getByText("Timeline").click();
  await sees(page, "[aria-current=page]", "Timeline");
  assert.deepEqual([await param(page, "kind"), await param(page, "start_ns")], ["lock_wait", String(124 * MS)]);
});

scenario("a lock in a deadlock shows the wait that goes on, and leads to it", async (page) => {
  const batch = new Batch();
  batch.span("load", "main", 0, 50 * MS);
  batch.interval("lock_wait", "assets", "saver", 1 * MS, 100);
  batch.openInterval("lock_hold", "assets", "saver", 2 * MS);
  batch.openInterval("lock_wait", "assets", "main", 10 * MS);
  await page.goto(`${await batch.record("deadlock")}?view=locks&name=assets`);
  await sees(page, ".side section", "Still waiting", "40.0 ms so far", "main", "saver");
  await page.getByLabel("Follow assets").getByText("Timeline").click();
  await sees(page, ".details", "Wait for assets", "Held by saver");
});

scenario("a kernel's dispatch has its shape and counters, and leads to itself and to its launch", async (page) => {
  const names = (await readdir(path("tests/fixtures/rocprof"))).filter((name) => /^4100_.*csv$/.test(name));
  await page.goto(`${await upload(...names.map((name) => `tests/fixtures/rocprof/${name}`))}?view=kernels`);
  await page.locator("tbody tr", { hasText: "gemm" }).click();
  await sees(page, ".side", "Launch shapes", "Hardware counters", "before");
  assert.deepEqual(await rowsOf(page, ".dispatches"), [
    "1 | 20 µs | 25.0 µs | 10.0 µs before | 512 × 512 × 1 | 16 × 16 × 1 | Agent 1 queue 1 | 4,096 | 61.5%",
  ]);
  await page.getByRole("link", { name: "10.0 µs before" }).click();
  await sees(page, ".details h2", "hipGraphLaunch");
  await page.goBack();
  await page.locator(".dispatches a").first().press("Enter");
  await sees(page, ".details h2", "gemm");
});

scenario("dispatches come in pages, which the URL keeps", async (page) => {
  const batch = new Batch();
  for (let index = 1; index <= 45; index++) batch.dispatch("scan", "queue", index * MS, index);
  await page.goto(`${await batch.record("scans")}?view=kernels&name=scan`);
  await sees(page, ".dispatches", "1 to 20 of 45", "does not link these to their launches");
  await page.getByRole("button", { name: "Next" }).click();
  await sees(page, ".pager", "21 to 40 of 45");
  await page.keyboard.press("Enter");
  await sees(page, ".pager", "41 to 45 of 45");
  await page.reload();
  await sees(page, ".pager", "41 to 45 of 45");
  assert.equal((await rowsOf(page, ".dispatches"))[0], "41 | 41.000 ms | 41 ns | queue");
  await page.getByRole("button", { name: "Previous" }).click();
  await sees(page, ".pager", "21 to 40 of 45");
});

scenario("a leak's stack starts at the user's frame, which leads on", async (page) => {
  const batch = new Batch();
  const folded = ["tracy::Callstack(int)", "operator new(unsigned long)", "std::vector<int>::push_back(int&&)"];
  const own = [batch.site("load_level", `/${"deep/".repeat(60)}tracy/level.cpp`, 12), batch.site("std::thread::run")];
  batch.span("load_level", "main", 0, 10 * MS);
  batch.leak(MS, 2048, [...folded.map((name) => batch.site(name)), ...own]);
  await page.goto(`${await batch.record("leaky")}?view=memory`);
  await sees(page, ".leaks", "2.00 KiB", "3 frames of the profiler");
  const shown = () => page.locator(".frame-name:visible").allTextContents();
  assert.deepEqual(await shown(), ["load_level", "std::thread::run"]);
  const [name, list] = [
    await page.getByText("/level.cpp:12").boundingBox(),
    await page.locator(".leaks").boundingBox(),
  ];
  assert.ok(name && list && name.width > 50 && name.x + name.width <= list.x + list.width + 1);

  await page.locator(".leaks summary").press("Enter");
  assert.deepEqual((await shown()).slice(0, 3), folded);
  await page.getByLabel("Show the profiler's").check();
  await page.reload();
  await settled(page);
  assert.equal((await shown()).length, 5);
  await page.getByRole("button", { name: "load_level" }).press("Enter");
  await page.getByLabel("Follow load_level").getByText("Statistics").click();
  await sees(page, ".side", "load_level", "10.0 ms");
});
