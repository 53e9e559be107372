// A run's sessions and a recording's parts: grouped in the list, and linked from each other.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { param, scenario, sees } from "./lib/browser.mjs";
import { SERVER, record, send, span } from "./lib/server.mjs";
import { createMany, lists, press } from "./lib/list.mjs";

/** @param {number} count */
const spans = (count) => ({ spans: Array.from({ length: count }, (_, index) => span("work", index * 1000, 500)) });

scenario("a run is one row, which opens, is ticked, and leads to one clock", async (page) => {
  const run = { run_id: 'job (1) "a"', team: "net" };
  const started_at = "2026-03-01T12:00:00Z";
  await record({ name: "server", labels: { ...run, side: "far" }, started_at }, spans(2));
  await record({ name: "alone", labels: { run_id: "other", team: "net" } }, spans(1));
  await record({ name: "client", labels: run, started_at }, spans(3), { end_reason: "crashed" });
  await page.goto("./");
  await sees(page, "tr", "client, server", "run, 2 sessions", "5 spans", "partial 1", "complete 1", "team=net");
  await lists(page, ["alone"]);
  await page.getByRole("button", { name: "client, server" }).press("Enter");
  await lists(page, ["client", "server", "alone"]);
  await page.getByLabel("Tick the group").check();
  await page.reload();
  await lists(page, ["client", "server", "alone"]);
  await sees(page, ".ticked", "2 ticked");
  await page.getByLabel("Tick server").uncheck();
  assert.equal(await page.locator(":indeterminate").count(), 2);
  await page.getByRole("link", { name: "One clock" }).click();
  assert.equal(await param(page, "selector"), '{run_id="job (1) \\"a\\""}');
  assert.equal(await page.evaluate(() => location.pathname), "/timeline");
});

scenario("a group that the page's end cuts counts all its sessions, or says that it has more", async (page) => {
  const labels = { run_id: "cut.(run)", set: "cut" };
  for (const count of [1, 2]) await record({ name: "rank", labels }, spans(count));
  await record({ name: "rank", labels: { ...labels, set: "other" } }, spans(100));
  await createMany(98, (index) => ({ name: `filler ${index}`, labels: { set: "cut" } }));
  for (const count of [4, 8]) await record({ name: "rank", labels }, spans(count));
  await page.goto("./");
  await sees(page, "tbody tr", "run, 5 sessions", "115 spans");
  await page.getByRole("searchbox").fill('{set="cut"}');
  await sees(page, "tbody tr", "run, 4 matching sessions", "15 spans");
  await press(page, "Show older sessions");
  await page.getByText("Show older sessions").waitFor({ state: "detached" });
  await sees(page, "tbody tr", "run, 4 matching sessions", "15 spans");

  // The server is made to say that the group goes on for ever, which spares the test a thousand sessions.
  await page.route(/selector=%7Brun_id/, async (route) => {
    const [session] = (await (await fetch(`${SERVER}api/v1/sessions?limit=1`)).json()).items;
    const items = Array.from({ length: 1000 }, () => ({ ...session, id: randomUUID() }));
    await route.fulfill({ json: { items, next_cursor: "more" } });
  });
  await page.goto("./");
  await sees(page, "tbody tr", "run, 1,002 or more sessions");
  assert.doesNotMatch(await page.locator("tbody tr").first().innerText(), /spans|KiB/);
});

scenario("a part shows its number, its neighbours, its cut and why it is kept", async (page) => {
  const parts = [await send("POST", "sessions", { name: "game" })];
  const recording_id = parts[0].slice("sessions/".length);
  for (const number of [1, 2, 3]) {
    parts.push(await send("POST", "sessions", { name: "game", part: { recording_id, number } }));
  }
  for (const [number, part] of parts.entries()) {
    await send("PUT", `${part}/batches/0`, spans(1));
    await send("POST", `${part}/finish`, { batches: 1, cut: number < 3 });
  }
  await send("DELETE", parts[2], {});
  await fetch(`${SERVER}api/v1/recordings/${recording_id}/keep`, { method: "POST" });

  await page.goto(`${parts[1]}?view=overview`);
  await sees(page, ".title", "game", "part 1");
  await sees(page, "section", "Recording", "Previous part, 0", "At a cut", "Someone asked to keep it");
  await page.getByRole("link", { name: "Next part, 3 (1 between is missing)" }).click();
  await sees(page, "section", "Previous part, 1", "Not at a cut");
  await press(page, "Go to ▾");
  const menu = page.getByLabel("Go to menu");
  const clock = await menu.getByRole("link", { name: "on one clock" }).getAttribute("href");
  assert.equal(new URL(String(clock)).searchParams.get("selector"), `{recording_id="${recording_id}"}`);
  await menu.getByRole("link", { name: "All parts" }).click();
  await sees(page, "tr", "recording, 3 matching parts", "3 spans");
  await page.getByRole("img", { name: "3 pinned" }).waitFor();
  assert.deepEqual(await page.locator(".part").allTextContents(), ["part 3", "part 1", "part 0"]);
});
