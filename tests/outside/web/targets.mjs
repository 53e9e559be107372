// Targets and recordings, on a server that needs no token until the last scenario makes one.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { api, fillIn, press } from "./lib/admin.mjs";
import { openTab, param, scenario, sees } from "./lib/browser.mjs";
import { SERVER, path, record, send, span } from "./lib/server.mjs";

/** @param {import("node:net").Server} server @returns {Promise<string>} Its address. */
async function listen(server) {
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/**
 * Sends a flight recorder whose parts have one span each, and which goes on after the last.
 * @param {string} name @param {number[]} durations @returns {Promise<string>} Its id.
 */
async function flightRecorder(name, durations) {
  const recording_id = crypto.randomUUID();
  const part = { recording_id, keep_seconds: 600, keep_if: "max(tick) > 50ms" };
  for (const [number, duration] of durations.entries()) {
    const creation = { id: number === 0 ? recording_id : undefined, name, part: { ...part, number } };
    await record(creation, { spans: [span("tick", 0, duration)] }, { cut: true });
  }
  await send("POST", "sessions", { name, part: { ...part, number: durations.length } });
  return recording_id;
}

scenario("a Tracy target is added with what it keeps, and removed", async (page) => {
  const address = await listen(createServer((socket) => socket.destroy()));
  await page.goto("settings?tab=tracy");
  await sees(page, "main", "There is no Tracy target", "--tracy-discover");
  await press(page, "New Tracy target");
  await fillIn(page, {
    Address: address,
    Labels: "rig=bench 1",
    "Keep the last": "10m",
    "Also keep a part if": "max(Frame) > 50ms",
  });
  await press(page, "Add");
  await sees(page, "tr", address, "rig=bench 1", "the last 10m", "max(Frame) > 50ms");
  const [target] = (await api("GET", "tracy/targets")).items;
  assert.deepEqual([target.keep_seconds, target.rotate_seconds, target.labels], [600, null, { rig: "bench 1" }]);

  await press(page, `Remove the target ${address}`);
  await press(page, "Remove");
  await sees(page, "main", "There is no Tracy target");
});

scenario("a program that was heard says why it was not captured", async (page) => {
  const heard = { address: "127.0.0.1:8086", program: "editor", pid: 41, protocol: 76, session: null };
  const items = [{ ...heard, state: "filtered_out", detail: "its name does not match", last_seen_at: new Date() }];
  await page.route(/tracy\/clients/, (route) => route.fulfill({ json: { items, next_cursor: null } }));
  await page.goto("settings?tab=tracy");
  await sees(page, "tr", "editor", "process 41", "filtered out", "its name does not match");
});

scenario("a scrape target shows which profile fails, and leads to its session", async (page) => {
  const heap = readFileSync(path("tests/fixtures/pprof/go-heap.pb.gz"));
  const service = createHttpServer((request, response) =>
    /heap|allocs/.test(String(request.url)) ? response.end(heap) : response.writeHead(404).end(),
  );
  await page.goto("settings?tab=scraping");
  await press(page, "New scrape target");
  await fillIn(page, { URL: `http://${await listen(service)}`, Name: "shop", Interval: "1s" });
  for (const name of ["heap", "mutex"]) await page.getByRole("checkbox", { name }).check();
  await press(page, "Add");
  await sees(page, "tr", "shop", "partly failing", /mutex: .*404/, "heap, mutex", "every 1s");
  await page.locator("tr a").click();
  await sees(page, "h1", "shop");
  await page.goBack();
  await press(page, "Remove the target shop");
  await press(page, "Remove");
  await sees(page, "main", "There is no scrape target");
});

scenario("a recording shows which parts were kept and why, and Keep now pins them all", async (page) => {
  await page.goto("settings?tab=recordings");
  await sees(page, "main", "There is no recording");
  const id = await flightRecorder("game", [1e6, 1e6, 80e6, 1e6]);
  await page.reload();
  await sees(page, "tr", "game", "the last 10m", "max(tick) > 50ms", "Part 4", "live");
  await page.getByRole("link", { name: "game" }).click();
  await sees(page, "tr", "Part 2", "It meets the condition");
  await sees(page, "tr", "Part 1", "before a part that the condition kept");
  await page.getByLabel("Show").selectOption("kept");
  await page.getByText("Part 3").waitFor({ state: "detached" });
  assert.deepEqual(await page.locator("tbody a").allTextContents(), ["Part 2", "Part 1"]);
  assert.deepEqual([await param(page, "recording"), await param(page, "parts")], [id, "kept"]);

  await press(page, "Keep now");
  await sees(page, "[role=status]", "Pinned 5 parts");
  await sees(page, "tr", "Part 4", "Someone asked to keep it", "pinned");
});

scenario("a recording with more parts than a page hides no other", async (page) => {
  await flightRecorder("brief", [1e6]);
  const recording_id = (await send("POST", "sessions", { name: "endless" })).replace("sessions/", "");
  const parts = Array.from({ length: 210 }, (_, index) => ({ recording_id, number: index + 1 }));
  for (const part of parts) await send("POST", "sessions", { name: "endless", part });
  await page.goto("settings?tab=recordings");
  await sees(page, "tr", "brief");
  await sees(page, "tr", "endless", "Part 210");
  assert.equal(await page.locator("tr", { hasText: "endless" }).count(), 1);
});

scenario("the first token warns that it locks the server, and its maker stays signed in", async (page) => {
  await page.goto("settings?tab=tokens");
  await press(page, "New token");
  await sees(page, "dialog", "The first token locks this server");
  await press(page, "Create and lock the server");
  const secret = await page.getByLabel("Secret").inputValue();
  await press(page, "Done");
  await sees(page, "header", "admin", "Sign out");
  await openTab(page, "Audit");
  await sees(page, "tr", "Created a token");
  assert.equal((await fetch(`${SERVER}api/v1/sessions`)).status, 401);
  assert.ok((await api("GET", "access", undefined, secret)).scopes_everywhere.includes("admin"));
});
