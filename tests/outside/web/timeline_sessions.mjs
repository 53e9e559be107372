// Several sessions on one clock.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { onTimeline, param, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER, record, send, span } from "./lib/server.mjs";

/** @typedef {import("./lib/browser.mjs").Page} Page */

/** @param {string} name @param {string} run_id @param {number} second When it starts. */
const ofRun = (name, run_id, second) => ({ name, labels: { run_id }, started_at: `2026-03-01T12:00:0${second}Z` });

/** @param {string} run */
const timelineOf = (run) => `timeline?${new URLSearchParams({ selector: `{run_id="${run}"}` })}`;

/** @param {Page} page */
const canvasOf = (page) => page.getByRole("img", { name: "Timeline" });

/** The one row of a process, each of which has a heading and one track. @param {number} share @param {number} index */
const onProcess = (share, index) => onTimeline(share, (24 + index * 52) / 18);

scenario("the sessions of a run share a clock, and a span leads to its own session", async (page) => {
  await record(ofRun("server", "pair", 0), { spans: [span("listen", 0, 1e9), span("reply call", 3e9, 1e9)] });
  const client = await record(ofRun("client", "pair", 1), {
    spans: [span("call", 5e8, 1e9), span("last call", 2e9, 1e9)],
  });
  await page.goto("timeline");
  await page.getByRole("link", { name: "client, server" }).click();
  await page.getByText("Alignment of 2 sessions").click();
  await sees(page, ".clocks tr", "client", "1.000000 s", "by the time of day, within", "of server");
  await settled(page);
  await canvasOf(page).click(onProcess(0.5, 1));
  await sees(page, ".details", "call", "Start1.500000000 s");

  const search = page.getByRole("searchbox");
  await search.fill("call");
  await sees(page, "[role=status]", "1 of 3");
  const steps = [
    ["Enter", "reply call"],
    ["Enter", "last call"],
    ["Shift+Enter", "reply call"],
    ["Shift+Enter", "call"],
  ];
  for (const [key, name] of steps) {
    await search.press(key);
    await sees(page, ".details h2", new RegExp(`^${name}$`));
  }
  await page.reload();
  await page.locator(".details").getByRole("link", { name: "client" }).click();
  await sees(page, ".details", "call", "Start500.000000 ms");
  assert.ok(page.url().includes(client));
});

scenario(
  "a session with no clock is named, placed by hand and then downloaded with the others",
  async (page) => {
    const first = await record(ofRun("timed", "loose", 0), { spans: [span("work", 0, 4e9)] });
    const second = await record({ name: "clockless" }, { spans: [span("guess", 0, 1e9)] });
    await page.goto(`timeline?${[first, second].map((path) => `session=${path.split("/")[1]}`).join("&")}`);
    await sees(page, ".notice.warning", "Not drawn", "clockless");
    await page.getByRole("button", { name: "Download" }).click();
    await page.getByText("Chrome trace JSON").click();
    await sees(page, ".notice.error", "clockless");
    await page.getByRole("button", { name: "Place by hand" }).click();
    const offset = page.getByRole("textbox", { name: "Offset" });
    await offset.fill("soon");
    await offset.press("Enter");
    await sees(page, "dialog [role=alert]", "soon");
    await offset.fill("1.5 s");
    await offset.press("Enter");
    await page.locator(".notice.warning").waitFor({ state: "detached" });
    await settled(page);
    await canvasOf(page).click(onProcess(0.5, 1));
    await sees(page, ".details", "guess", "Start1.500000000 s");

    await page.getByRole("button", { name: "Download" }).click();
    const [file] = await Promise.all([page.waitForEvent("download"), page.getByText("Chrome trace JSON").click()]);
    assert.ok(file.url().startsWith(SERVER), "the browser saves it as it streams, and not from the page's memory");
    /** @type {{name: string, ts: number}[]} */
    const events = JSON.parse(await readFile(await file.path(), "utf8")).traceEvents;
    assert.equal(events.find(({ name }) => name === "guess")?.ts, 1.5e6);
  },
  /status of (400|422)/,
);

scenario("the missing parts of a recording are marked, and a later part's span is found", async (page) => {
  const recording_id = crypto.randomUUID();
  for (const number of [0, 2]) {
    const id = number === 0 ? recording_id : crypto.randomUUID();
    const creation = { ...ofRun("service", "parts", number), id, part: { recording_id, number } };
    const open_spans = number === 0 ? [{ name: "lost", track: "side", start_ns: 5e8 }] : [];
    const ending = { cut: number === 0, metadata: { recording_offset_ns: number * 1e9 } };
    await record(creation, { spans: [span(`work ${number}`, 0, 1e9)], open_spans }, ending);
  }
  await page.goto(timelineOf("parts"));
  await sees(page, ".notice.warning", "missing in 1 place");
  await settled(page);
  await canvasOf(page).hover(onProcess(0.5, 0));
  await sees(page, "[role=tooltip]", "Parts missing", "1.00 s");
  await canvasOf(page).click(onProcess(0.8, 0));
  await sees(page, ".details", "work 2", "service, part 2");
  await canvasOf(page).click(onTimeline(0.25, 3));
  await sees(page, ".details", "lost", "Still running where its part ends, after 500 ms");
});

scenario("the page waits for a run, and follows its live sessions", async (page) => {
  await page.goto(timelineOf("live"));
  await sees(page, ".nothing", "No session matches");
  const session = await send("POST", "sessions", ofRun("worker", "live", 0));
  await send("PUT", `${session}/batches/0`, { spans: [], open_spans: [{ name: "job", start_ns: 0 }] });
  await page.getByRole("button", { name: "1 open span" }).click();
  await page.locator(".open-spans tr", { hasText: "job" }).click();
  await sees(page, ".details", "job", "Open");
  await send("PUT", `${session}/batches/1`, { spans: [span("job", 0, 2e6)], open_spans: [] });
  await sees(page, ".details", "Duration2.00 ms");
  assert.equal(await param(page, "duration_ns"), "2000000");
  await send("POST", `${session}/finish`, { batches: 2 });
  await page.getByLabel("Follow", { exact: true }).waitFor({ state: "hidden" });
});
