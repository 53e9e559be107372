// The pages that span several sessions.

import assert from "node:assert/strict";
import { SERVER, openTab, record, scenario, sees, settled, span } from "./browser.mjs";

scenario("a comparison warns of a side that is not complete", async (page) => {
  const batch = { spans: [span("a", 0, 5)] };
  const [base, head] = [await record({ name: "whole" }, batch), await record({ name: "cut" }, batch, { batches: 2 })];
  await page.goto(`compare?base=${base.split("/")[1]}&head=${head.split("/")[1]}`);
  await sees(page, ".notice", "Head is partial. Part of this capture is missing");
  assert.equal(await page.locator(".notice").count(), 1);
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
