// Trend, Compare and Check keep to the project that is chosen in the header.

import assert from "node:assert/strict";
import { scenario, sees } from "./lib/browser.mjs";
import { send } from "./lib/server.mjs";
import { history, linkedIds, sectionOf, short } from "./lib/runs.mjs";

for (const name of ["games", "tools"]) await send("POST", "projects", { name });
const games = await history("bench", [100_000, 100_000, 150_000], { project: "games" });
const tools = await history("bench", [400_000, 400_000], { project: "tools" });

/** @param {import("./lib/browser.mjs").Page} page @param {string} name */
const switchTo = (page, name) => page.getByLabel("Project", { exact: true }).selectOption(name);

scenario("a trend has a line for each project, or only the chosen one", async (page) => {
  await page.goto("trend?name=physics&selector=bench");
  await sees(page, ".chart-legend", "games", "tools");
  await switchTo(page, "tools");
  await sees(page, ".summary", "2 sessions", "in the project tools");
  assert.deepEqual(await linkedIds(sectionOf(page, "Sessions used")), tools.toReversed());
  await page.getByLabel("Statistic").selectOption("max");
  await sees(page, ".trend-figure", "max of physics", "in the project tools");
});

scenario("a name in two projects is ambiguous until one is chosen", async (page) => {
  await page.goto("compare?head=bench");
  await sees(page, "[role=alert]", "“bench” fits 5 sessions");
  await sees(page, "tr", short(games[0]), "games");
  await switchTo(page, "games");
  await sees(page, ".basis", "Base 2 sessions", short(games[2]), "the newest of 3 named bench");
  await sees(page, "tr", "physics", "+50.0%");
  await page.goto(`compare?head=${tools[1]}&project=games`);
  await sees(page, "[role=alert]", "No session in the project games");
});

scenario("a check takes its session and baselines from the project, and so does its command", async (page) => {
  await page.goto("check?session=bench&project=games");
  await sees(page, ".verdict", short(games[2]));
  assert.deepEqual(await linkedIds(sectionOf(page, "Baselines")), [games[1], games[0]]);
  await sees(page, ".command", "--project games");
});
