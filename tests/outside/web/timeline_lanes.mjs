// The timeline's lanes of lock waits, frames and samples.

import assert from "node:assert/strict";
import { onTimeline, openTab, param, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER, record, span, upload } from "./lib/server.mjs";

const TRACY_FILE = "tests/fixtures/tracy-file/features.tracy";

/** @param {string} route */
const ask = async (route) => (await fetch(`${SERVER}api/v1/${route}`)).json();

/**
 * Moves the pointer down the middle of the timeline until its tooltip has a text, and clicks there.
 * @param {import("./lib/browser.mjs").Page} page @param {string} text
 */
async function clickWhereTooltipHas(page, text) {
  const { x = 0, y = 0, height = 0 } = (await page.getByRole("img", { name: "Timeline" }).boundingBox()) ?? {};
  const middle = x + onTimeline(0.5, 0).position.x;
  for (let down = 30; down < height; down += 14) {
    await page.mouse.move(middle, y + down);
    const [tooltip] = await page.getByRole("tooltip").allTextContents();
    if (tooltip?.includes(text)) return page.mouse.click(middle, y + down);
  }
  assert.fail(`nothing has the tooltip ${text}`);
}

scenario("a lock wait names its holder, and leads to what the holder was doing", async (page) => {
  const session = await upload(TRACY_FILE);
  const [wait] = (await ask(`${session}/locks`)).items[0].longest_waits;
  const holder = wait.held_by[0].track;
  await page.goto(`${session}?from_ns=${wait.start_ns}&to_ns=${wait.start_ns + wait.duration_ns}`);
  await settled(page);
  await clickWhereTooltipHas(page, `Held by ${holder}`);
  await sees(page, ".details", `Wait for ${wait.name}`, `Held by ${holder}`);
  await page.reload();
  const held = page.locator(".details section", { hasText: `Held by ${holder}` });
  await held.getByRole("link", { name: "from" }).click();
  await sees(page, ".details", `Hold of ${wait.name}`, `Track${holder}`);
  await page.goBack();
  await held.getByRole("link", { name: "run", exact: true }).click();
  await sees(page, ".details h2", /^run$/);
  assert.equal(await param(page, "track"), holder);
});

scenario("a frame is selected, and leads to its comparison with a typical one", async (page) => {
  const session = await upload(TRACY_FILE);
  const [frame] = (await ask(`${session}/frames?name=Frame`)).items[0].slowest;
  await page.goto(`${session}?from_ns=${frame.start_ns}&to_ns=${frame.start_ns + frame.duration_ns}`);
  await settled(page);
  await clickWhereTooltipHas(page, "Frame");
  await page.getByRole("link", { name: "What differs from a typical frame" }).click();
  await sees(page, "[aria-current=page]", "Frames");
  assert.equal(await param(page, "frame"), String(frame.start_ns));
});

scenario("samples lie under their thread, and a stretch shows its stack and its flame graph", async (page) => {
  const samples = Array.from({ length: 30 }, (_, index) => ({
    stack: index >= 10 && index < 20 ? ["compress", "save", "main"] : ["idle", "main"],
    time_ns: index * 1e6,
    track: "main",
  }));
  const elsewhere = { stack: ["other thread"], time_ns: 15e6, track: "second" };
  await page.goto(await record({ name: "sampled" }, { samples: [...samples, elsewhere] }));
  await openTab(page, "Timeline");
  await clickWhereTooltipHas(page, "compress");
  await sees(page, ".details", "10 samples", "Over9.00 ms");
  await page.reload();
  await sees(page, ".details", "Call stack");
  assert.deepEqual(await page.locator(".stack .frame-name").allTextContents(), ["compress", "save", "main"]);
  await page.getByRole("link", { name: "Flame graph of this stretch" }).click();
  await sees(page, "[aria-current=page]", "Flame graph");
  const scope = await Promise.all(["track", "from_ns", "to_ns"].map((name) => param(page, name)));
  assert.deepEqual(scope, ["main", "10000000", "19000001"]);
});

scenario("a session with only spans is never asked for waits, frames or samples", async (page) => {
  /** @type {string[]} */
  const asked = [];
  page.on("request", (request) => asked.push(new URL(request.url()).pathname));
  await page.goto(await record({ name: "plain" }, { spans: [span("only", 0, 1e6)] }));
  await settled(page);
  for (const key of "wwwddd") await page.keyboard.press(key);
  await settled(page);
  assert.deepEqual(
    asked.filter((path) => /timeline\/(intervals|samples)$/.test(path)),
    [],
  );
});
