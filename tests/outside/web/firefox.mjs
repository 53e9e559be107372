// A short way through every page and every view in Firefox.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { launchFirefox } from "./lib/launch.mjs";
import { SERVER, path, record, span, upload } from "./lib/server.mjs";

const TRACY = String(process.env.TRACY_SESSION);

const browser = await launchFirefox();
after(() => browser.close());
const page = await browser.newPage();
page.setDefaultTimeout(60_000);

/** @type {string[]} */
const errors = [];
page.on("console", (message) => ["error", "warn"].includes(message.type()) && errors.push(message.text()));
page.on("pageerror", (error) => errors.push(String(error)));
await page.evaluateOnNewDocument(() => {
  addEventListener("securitypolicyviolation", (event) => console.error(`blocked: ${event.violatedDirective}`));
  addEventListener("unhandledrejection", (event) => console.error(String(event.reason)));
});
afterEach(() => assert.deepEqual(errors.splice(0), []));

/** Waits until an element has all the texts and nothing loads. @param {string} selector @param {string[]} texts */
async function sees(selector, ...texts) {
  const isShown = (/** @type {string} */ selector, /** @type {string[]} */ texts) =>
    !document.querySelector("[aria-busy=true]") &&
    [...document.querySelectorAll(selector)].some((it) => texts.every((text) => it.textContent?.includes(text)));
  await page.waitForFunction(isShown, {}, selector, texts).catch(async (cause) => {
    throw new Error(`no ${selector} has ${texts} in: ${await page.$eval("body", (it) => it.innerText)}`, { cause });
  });
  assert.deepEqual(await page.$$eval(".notice.error", (notices) => notices.map((it) => it.textContent)), []);
}

/** @param {string} selector @param {string} text */
async function click(selector, text) {
  await sees(selector, text);
  await page.locator(`${selector}::-p-text(${text})`).click();
}

/** @param {string} name */
async function openTab(name) {
  await click(".tabs a", name);
  await sees("[aria-current=page]", name);
}

/** Waits until the canvas has more colours than its background, lines and grey text give. */
const drawn = () =>
  page.waitForFunction(() => {
    const canvas = document.querySelector("canvas");
    const pixels = canvas?.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data;
    return pixels?.some((red, at) => at % 4 === 0 && pixels[at + 3] === 255 && red - pixels[at + 2] > 30);
  });

/** @param {string} session Its path. */
const idOf = (session) => session.slice("sessions/".length);

test("each view of a Tracy capture shows its figures", async () => {
  await page.goto(SERVER + TRACY);
  await drawn();
  await page.keyboard.press("w");
  await page.waitForFunction(() => location.search.includes("to_ns"));
  await page.keyboard.press("0");
  await page.keyboard.press("/");
  await page.keyboard.type("gpu_kernel\n");
  await sees(".details", "gpu_kernel", "600 ns", "fake-gpu");
  await click("button", "Show all");

  await openTab("Flame graph");
  await drawn();
  await openTab("Statistics");
  await click("td", "inner");
  await sees(".side", "inner", "Slowest calls", "Trend");
  for (const [view, ...texts] of [
    ["Source", "features.cpp"],
    ["Frames", "physics"],
    ["Memory", "34.4 KiB in 10 blocks"],
    ["Locks", "shared-counter"],
    ["Messages", "done"],
    ["Overview", "Nothing was lost"],
  ]) {
    await openTab(view);
    await sees("main", ...texts);
  }
});

test("a file is uploaded, renamed in a menu, and read as a profile", async () => {
  await page.goto(SERVER);
  await sees("table", "tracy");
  await (await page.$("input[type=file]"))?.uploadFile(path("tests/fixtures/pprof/go-cpu.pb.gz"));
  await sees(".title", "go-cpu.pb.gz", "16 samples");
  await drawn();
  await click("button", "Edit");
  await page.locator(".menu input:not([type=checkbox])").fill("renamed");
  await page.keyboard.press("Enter");
  await sees(".title h1", "renamed");
  await openTab("Functions");
  await sees("tbody tr", "main.");
});

test("steps and kernels open", async () => {
  await page.goto(SERVER + (await upload("tests/fixtures/pycrunch-trace/short.pycrunch-trace")));
  await sees("[aria-current=page]", "Steps");
  await page.keyboard.press("ArrowRight");
  await page.waitForFunction(() => new URLSearchParams(location.search).get("step") === "1");
  await page.goto(`${SERVER}${await upload("tests/fixtures/rocprof/4100_results.json")}?view=kernels`);
  await page.locator("tbody tr").click();
  await sees(".side", "Dispatches");
});

test("the pages that span sessions open", async () => {
  const runs = [];
  for (const ns of [1000, 1000, 1000, 1000, 1000, 1500]) {
    runs.push(idOf(await record({ name: "bench", started_at: new Date() }, { spans: [span("draw", 0, ns * 1000)] })));
  }
  await page.goto(`${SERVER}compare?head=${runs[5]}`);
  await sees("tr", "draw", "+50.0%");
  await page.goto(`${SERVER}trend?selector=bench&name=draw`);
  await sees("main", "p50 of draw", "6 sessions");
  await page.goto(`${SERVER}check?session=${runs[5]}&budget=max(draw) < 1.2ms`);
  await sees("main", "broken");
  await page.goto(`${SERVER}timeline?session=${runs[0]}&session=${runs[5]}`);
  await page.locator("[type=search]").fill("draw");
  await sees("[role=status]", "2 matches");

  await openTab("SQL");
  await page.locator("textarea").fill("SELECT count(*) * 7 AS answer FROM spans WHERE name = 'draw'");
  await page.keyboard.down("Control");
  await page.keyboard.press("Enter");
  await page.keyboard.up("Control");
  await sees("table", "answer", "42");
  await openTab("Settings");
  await sees("main", "default");
});
