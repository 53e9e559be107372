// The list of sessions, the states of a session, and the pages that span several. The server starts empty.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { SERVER, onTimeline, openTab, param, path, record, scenario, sees, send, settled, tabsOf } from "./browser.mjs";

/** @param {string} name @param {number} start_ns @param {number} duration_ns */
const span = (name, start_ns, duration_ns) => ({ name, track: "main", start_ns, duration_ns });

scenario("an empty server says how to begin, and a dropped file becomes a session", async (page) => {
  await page.goto("./");
  await sees(page, ".card", "No sessions yet", `curl -T trace.json ${SERVER}api/v1/uploads/`);
  const text = await readFile(path("examples/trace.json"), "utf8");
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "dropped.json"));
    return transfer;
  }, text);
  await page.dispatchEvent("main", "drop", { dataTransfer });
  await sees(page, ".title", "dropped.json", "complete", "chrome-json");
});

scenario(
  "a file that cannot be read, and a session that does not exist, get the server's words",
  async (page) => {
    await page.goto("./");
    const file = { name: "noise.bin", mimeType: "application/octet-stream", buffer: Buffer.from([1, 0, 255, 3]) };
    await page.locator("[type=file]").setInputFiles(file);
    await sees(page, "[role=alert]", "noise.bin", "format");
    await page.goto("sessions/00000000-0000-4000-8000-000000000000");
    await sees(page, "[role=alert]", "no session", "Try again");
  },
  /status of (404|422)/,
);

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

scenario("an empty or partial session says what happened, with the program's output", async (page) => {
  const metadata = { command: ["./bench", "--fast"], output_head: "cannot open the device" };
  await page.goto(await record({ name: "nothing" }, { metadata }, { exit_status: 2 }));
  await sees(page, ".lead", "Nothing was captured", "exited with status 2");
  await sees(page, "section", "Output", "cannot open the device");
  assert.deepEqual(await tabsOf(page), ["Overview"]);

  await page.goto(await record({ name: "torn" }, { spans: [span("a", 0, 5)], metadata }, { batches: 3 }));
  await sees(page, ".notice", "Part of this capture is missing");
  await page.getByText("Details and output").click();
  await sees(page, ".prose", "batches_missing", "cannot open the device", "./bench --fast");
});

scenario("an empty run says each thing once, and its output is whole and free of terminal codes", async (page) => {
  const message = "nothing was captured: no Tracy client was reached; the program exited with status 2";
  const output_head = "\x1b[1;31mfail\x1b[0m\n[ok] \x1b]8;;file:///a\x1b\\li";
  const metadata = { output_head, output_tail: "ne", output_bytes: 40_000 };
  const ending = { exit_status: 2, diagnostics: [{ severity: "error", code: "nothing_captured", message }] };
  await page.goto(await record({ name: "quiet" }, { metadata }, ending));
  assert.equal(await page.locator(".lead").textContent(), `N${message.slice(1)}.`);
  assert.equal(await page.locator("pre").textContent(), "fail\n[ok] line");
});

scenario("a comparison warns of a side that is not complete", async (page) => {
  const batch = { spans: [span("a", 0, 5)] };
  const [base, head] = [await record({ name: "whole" }, batch), await record({ name: "cut" }, batch, { batches: 2 })];
  await page.goto(`compare?base=${base.split("/")[1]}&head=${head.split("/")[1]}`);
  await sees(page, ".notice", "Head is partial. Part of this capture is missing");
  assert.equal(await page.locator(".notice").count(), 1);
});

scenario("a click on the list lands although the list changes under it", async (page) => {
  const commit = "0123456789".repeat(4);
  await record({ name: "pressed", labels: { commit } }, {});
  // The page would give up on a press that a slow machine draws out.
  await page.addInitScript(() => (AbortSignal.timeout = () => new AbortController().signal));
  await page.goto("./?q=pressed");
  await page.getByRole("link", { name: "commit=01234567", exact: true }).hover();
  await page.mouse.down();
  await Promise.all([
    page.waitForResponse(async (response) => (await response.text()).includes("pressed too")),
    record({ name: "pressed too" }, {}),
  ]);
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await page.mouse.up();
  assert.equal(await param(page, "q"), `{commit="${commit}"}`);
});

scenario("sessions are found by name and label, compared, and followed in a trend", async (page) => {
  const before = await record(
    { name: "bench", labels: { branch: "main" } },
    { spans: [span("draw", 0, 1000), span("old", 1000, 10)] },
  );
  await record({ name: "bench", labels: { branch: "slow" } }, { spans: [span("draw", 0, 1500)] });
  await page.goto("./");
  await page.getByRole("link", { name: "branch=slow" }).click();
  await page.waitForURL(/q=/);
  await settled(page);
  assert.equal(await page.locator("tbody tr").count(), 1);
  await page.getByRole("searchbox").fill("BENCH");
  await settled(page);
  assert.equal(await page.locator("tbody tr").count(), 2);

  for (const box of await page.getByRole("checkbox").all()) await box.check();
  await page.getByRole("button", { name: "Compare" }).click();
  await sees(page, "tr", "draw", "+50.0%");
  await sees(page, "tr", "old", "vanished");
  await openTab(page, "Flame graph");
  await page.keyboard.press("ArrowDown");
  await sees(page, ".status", "draw", "+50.0%", "Head 1.50 µs");

  await openTab(page, "Trend");
  await page.getByLabel("Name").fill("draw");
  await page.keyboard.press("Enter");
  await sees(page, ".row", "p50 of draw", "2 sessions");
  await page.locator(".trend a").first().click();
  await page.waitForURL(SERVER + before);
  await sees(page, ".title", "branch=main");
});
