// Trend: its commits, shifts, keys and lists.

import assert from "node:assert/strict";
import { param, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER, record, span, upload } from "./lib/server.mjs";
import { backFromSession, commit, history, linkedIds, optionsOf, run, sectionOf, short, steady } from "./lib/runs.mjs";

const ids = await history("game", [...steady(6, 100_000), ...steady(6, 150_000)]);
const lacking = (await record({ name: "game" }, { spans: [span("menu", 0, 10)] })).split("/")[1];
const TREND = "trend?name=physics&selector=game&stat=max";

scenario("a trend shows commits and its shift, which opens the comparison across it", async (page) => {
  await page.goto("trend");
  await page.getByLabel("Sessions", { exact: true }).fill("game");
  await page.getByLabel("Name", { exact: true }).fill("physics");
  await page.keyboard.press("Enter");
  await sees(page, ".trend-figure", "p50 of physics", "12 sessions of the service game", "1 skipped");
  await settled(page);
  await page.getByLabel("Statistic").selectOption("max");
  await sees(page, "h2", "max of physics");
  await sees(page, ".shifts li", "+50.0%", "100 µs → 150 µs", `commits ${short(commit(5))} and ${short(commit(6))}`);
  await sees(page, ".x-axis", short(commit(0)), short(commit(6)), short(commit(11)));
  assert.deepEqual(await linkedIds(sectionOf(page, "Sessions used")), ids.toReversed());
  assert.deepEqual(await linkedIds(sectionOf(page, "Sessions skipped")), [lacking]);

  await page.locator(".line circle").nth(6).hover({ force: true });
  await sees(page, ".tooltip", "150 µs", `commit ${short(commit(6))}`);
  await page.locator(".mark text").click();
  await sees(page, "tr[aria-current]", "physics", "+50.0%", "2.00 ms", "3.00 ms");
  assert.equal(await param(page, "base"), ids.slice(2, 6).join(","));
  assert.equal(await param(page, "head"), ids.slice(6, 10).join(","));
  await page.goBack();
  await page.getByRole("link", { name: "Compare across it" }).press("Enter");
  await sees(page, "tr[aria-current]", "physics", "+50.0%");
});

scenario("keys and clicks choose a point and open its session", async (page) => {
  await page.goto(TREND);
  await page.getByRole("group", { name: "Trend" }).press("Home");
  await sees(page, ".readout", "100 µs", short(commit(0)));
  for (const key of ["End", "ArrowLeft"]) await page.keyboard.press(key);
  await sees(page, ".readout", "150 µs", short(commit(10)));
  await page.keyboard.press("Enter");
  await page.waitForURL(`${SERVER}sessions/${ids[10]}`);
  await backFromSession(page);
  await page.locator(".line circle").nth(3).click({ force: true });
  await page.waitForURL(`${SERVER}sessions/${ids[3]}`);
});

scenario("a tap chooses a point, and the link under the chart opens it", async (page) => {
  await page.goto(TREND);
  const dot = page.locator(".line circle").nth(2);
  const { x: clientX, y: clientY } = (await dot.boundingBox()) ?? assert.fail("the point is not drawn");
  for (const type of ["pointerdown", "click"])
    await dot.dispatchEvent(type, { pointerType: "touch", clientX, clientY });
  await page
    .locator(".readout")
    .getByRole("link", { name: short(commit(2)) })
    .click();
  await page.waitForURL(`${SERVER}sessions/${ids[2]}`);
});

scenario("with a line for each commit the title and the legend are readable, also on a phone", async (page) => {
  for (const width of [1280, 390]) {
    await page.setViewportSize({ width, height: 800 });
    await page.goto(`${TREND}&group_by=commit`);
    await sees(page, ".x-axis", short(commit(11)));
    const title = await page.getByRole("heading", { name: "max of physics" }).boundingBox();
    assert.ok(title && title.width > 100 && title.height < 30, JSON.stringify(title));
    const entries = await page.getByLabel("Legend").getByRole("listitem").all();
    assert.equal(entries.length, ids.length);
    for (const [index, entry] of entries.entries()) assert.equal(await entry.textContent(), short(commit(index)));
    for (const part of [...entries, page.locator(".plot"), page.getByRole("button", { name: "Show", exact: true })]) {
      const box = await part.boundingBox();
      assert.ok(box && box.x >= 0 && box.x + box.width <= width && box.width > 40, JSON.stringify(box));
    }
  }
  await page.getByRole("group", { name: "Trend" }).press("Home");
  await page.keyboard.press("ArrowDown");
  await sees(page, ".readout", short(commit(1)));
});

scenario("the lists have the statistics and metrics that fit the name", async (page) => {
  const profile = await upload("tests/fixtures/pprof/go-cpu.pb.gz");
  await page.goto(`trend?selector=${short(profile.split("/")[1])}`);
  await page.getByLabel("Names in the newest sessions").getByRole("link", { name: "main.main", exact: true }).click();
  await sees(page, ".trend-figure", "total of main.main", "metric cpu");
  await settled(page);
  assert.deepEqual(await optionsOf(page, "Statistic"), ["default (total)", "total", "self"]);
  assert.deepEqual((await optionsOf(page, "Metric")).sort(), ["cpu", "default", "samples"]);
  await page.getByLabel("Metric").selectOption("samples");
  await sees(page, ".trend-figure", "metric samples");

  // The function's kind and metric must not stick to the next name.
  await page.goto("trend?name=main.main&kind=function&metric=samples&stat=self");
  await settled(page);
  assert.equal(await page.locator("#suggestions-name option[value='main.main']").count(), 1);
  await page.getByLabel("Name", { exact: true }).fill("physics");
  await page.keyboard.press("Enter");
  await sees(page, ".trend-figure", "of physics", "12 sessions");
  await settled(page);
  assert.ok((await optionsOf(page, "Statistic")).includes("p99"));
});

scenario("a trend says what it cut off, what it mixes, and why it is empty", async (page) => {
  await page.goto(`${TREND}&max_sessions=5`);
  await sees(page, ".summary", "4 sessions", "older ones are cut off");
  await page.getByRole("link", { name: "take more" }).click();
  await sees(page, ".summary", "12 sessions");

  await page.goto("trend?name=phisics&selector=game");
  await sees(page, ".nothing", "There is no “phisics” in the 13 matching sessions");
  await page.goto("trend?name=physics&selector=branch=none");
  await sees(page, ".nothing", 'No session matches {branch="none"}');

  for (const service_name of ["left", "right"])
    await run({ name: "twin", labels: { service_name, set: "twins" } }, 1000);
  await page.goto("trend?name=physics&selector=twin");
  await sees(page, "[role=alert]", "are of 2 services");
  await page.getByRole("link", { name: "left" }).click();
  await sees(page, ".summary", "1 session");
  await page.goto("trend?name=physics&selector=set=twins");
  await page.getByRole("link", { name: "Draw a line for each" }).click();
  await sees(page, ".chart-legend", "left", "right");
});
