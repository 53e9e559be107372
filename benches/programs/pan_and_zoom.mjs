// Zooms a session's timeline from the whole to a few spans and back in headless Chromium, and pans it at each level.
// Prints the time of each frame during those gestures, and how long the data took to arrive after each.
//
// Usage: node pan_and_zoom.mjs URL_OF_A_SESSION

import assert from "node:assert/strict";
import { launchChromium } from "../../tests/outside/web/lib/launch.mjs";

const LEVELS = 6;
/** So many turns of the wheel zoom about tenfold. */
const TURNS = 23;
const TURN_PIXELS = 15;
const DRAG_STEPS = 60;

const browser = await launchChromium();
const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
/** @type {number[]} */
const frames_ms = [];
/** @type {number[]} */
const waits_ms = [];

/** Waits until nothing loads, and gives the time that this took. */
const settle = () =>
  page.evaluate(async () => {
    const began = performance.now();
    let busyUntil = began;
    for (let quiet = 0; quiet < 15; quiet++) {
      await new Promise(requestAnimationFrame);
      if (document.querySelector("[aria-busy=true]")) [quiet, busyUntil] = [0, performance.now()];
    }
    return busyUntil - began;
  });

/** @param {() => Promise<void>} gesture */
async function measure(gesture) {
  const before = page.url();
  const recorder = await page.evaluateHandle(() => {
    const state = { times: /** @type {number[]} */ ([]), isOn: true };
    /** @param {number} time */
    const tick = (time) => state.isOn && state.times.push(time) && requestAnimationFrame(tick);
    requestAnimationFrame(tick);
    return state;
  });
  await gesture();
  const times = await recorder.evaluate((state) => Object.assign(state, { isOn: false }).times);
  frames_ms.push(...times.slice(1).map((time, index) => time - times[index]));
  waits_ms.push(await settle());
  assert.notEqual(page.url(), before, "the gesture did not move the view");
  assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
}

/** @param {number} pixels Of each turn. */
async function zoom(pixels) {
  await page.keyboard.down("Control");
  for (let turn = 0; turn < TURNS; turn++) await page.mouse.wheel(0, pixels);
  await page.keyboard.up("Control");
}

/** @param {number} x Where the drag ends. */
async function drag(x) {
  await page.mouse.down();
  await page.mouse.move(x, 300, { steps: DRAG_STEPS });
  await page.mouse.up();
}

try {
  await page.goto(process.argv[2]);
  await page.getByRole("img", { name: "Timeline" }).waitFor();
  await settle();
  await page.mouse.move(1600, 300);
  for (let level = 0; level < LEVELS; level++) {
    await measure(() => zoom(-TURN_PIXELS));
    await measure(() => drag(400));
    await measure(() => drag(1600));
  }
  for (let level = 0; level < LEVELS; level++) await measure(() => zoom(TURN_PIXELS));
} finally {
  await browser.close();
}
console.log(JSON.stringify({ frames_ms, waits_ms }));
