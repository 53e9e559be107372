// The gate's report, held against what the command prints.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { param, scenario, sees, settled } from "./lib/browser.mjs";
import { record, span } from "./lib/server.mjs";
import { cellsOf, history, linkedIds, run, sectionOf, short, steady } from "./lib/runs.mjs";

/** Every character that a shell would take for its own. */
const AWKWARD = `it's "$HOME" \`x\` *`;

const baselines = await history("game", steady(6, 100_000), { labels: { branch: AWKWARD } });
const slow = await run({ name: "game", labels: { branch: "slow" } }, 150_000);

/** Runs the page's command in a shell. @param {import("./lib/browser.mjs").Page} page */
async function runCommand(page) {
  const command = await page.locator(".command").textContent();
  const script = `tracedock() { "$TRACEDOCK" "$@"; }; ${command}`;
  const { stdout, status } = spawnSync("sh", ["-c", script], { encoding: "utf8" });
  return { lines: stdout.split("\n").map((line) => line.replace(/\s+/g, " ").trim()), status };
}

/** @param {import("./lib/browser.mjs").Page} page @param {number} status */
async function agreesWithCommand(page, status) {
  const printed = await runCommand(page);
  const names = await cellsOf(sectionOf(page, "Names"));
  const shown = [
    ...(await page.locator(".verdict :is(h1, .cause)").allTextContents()),
    ...(await cellsOf(sectionOf(page, "Budgets"))).map((cells) => cells.join(" ")),
    ...names.map(([verdict, name, change, allowed, stat, base, head, count]) =>
      [verdict, stat, base, head, change, allowed, count, name].join(" "),
    ),
  ];
  const figures = printed.lines.filter((line) => line && !/^(VERDICT|Compare:)/.test(line));
  assert.deepEqual(shown.map((line) => line.replaceAll("–", "-")).sort(), figures.sort());
  assert.equal(printed.status, status);
}

scenario("the report has what its command prints, and its fields change both", async (page) => {
  await page.goto("check");
  await page.getByLabel("Session", { exact: true }).fill(short(slow));
  await page.getByLabel("Baseline", { exact: true }).fill(`branch=${AWKWARD}`);
  await page.getByLabel("Budgets").fill("# Limits\nmax(physics) < 120us\n\ncount(draw) <= 20  # it's plenty");
  await page.keyboard.press("Control+Enter");
  await sees(page, ".verdict", "Regression", "Cause: physics typically takes 150 µs, up from 100 µs");
  await sees(page, "tr", "broken", "150 µs", "max(physics) < 120us");
  await sees(page, "tr", "regressed", "physics", "+50.0%");
  assert.deepEqual(await linkedIds(sectionOf(page, "Baselines")), baselines.toReversed());
  await agreesWithCommand(page, 1);

  await page.getByLabel("Budgets").fill("");
  await page.getByText("Which names are judged").click();
  await page.getByLabel("Ignore these names").fill("draw\n-odd name");
  await page.getByLabel("Min duration").fill("1.5us");
  await page.getByLabel("Newest baselines").fill("5");
  await page.getByLabel("Max regression").fill("60%");
  await page.keyboard.press("Enter");
  await sees(page, ".verdict h1", "Pass");
  await page.reload();
  await sees(page, ".verdict h1", "Pass", "5 baselines");
  await agreesWithCommand(page, 0);

  await page.getByLabel("Max regression").fill("10");
  await page.keyboard.press("Enter");
  await sees(page, "[role=alert]", "Write it like 10%");
});

scenario("the cause, a name and a budget lead on", async (page) => {
  await page.goto(`check?session=${slow}&baseline=game&budget=max(draw) < 1us`);
  await page.locator(".verdict").getByRole("link", { name: "Compare with the baselines" }).click();
  await sees(page, "tr[aria-current]", "physics", "+50.0%");
  await page.getByRole("link", { name: "Check for a regression" }).click();
  await sees(page, ".verdict h1", "Regression");

  await page.goto(`check?session=${slow}&baseline=game&budget=max(draw) < 1us`);
  await sectionOf(page, "Names").locator("tr", { hasText: "draw" }).press("Enter");
  await sectionOf(page, "Names").getByRole("link", { name: "Trend" }).click();
  await sees(page, ".trend-figure", "p50 of draw");
  await page.goBack();
  await sees(page, "tr[aria-current]", "draw");
  await sectionOf(page, "Budgets").locator("tbody tr").click();
  await sectionOf(page, "Budgets").getByRole("link", { name: "Statistics" }).click();
  await page.waitForURL(/view=stats/);
  assert.equal(await param(page, "name"), "draw");
});

scenario("the report says why the gate cannot tell", async (page) => {
  await record({ name: "first" }, { spans: [span("work", 0, 10)] });
  await page.goto("check?session=first");
  await sees(page, ".verdict h1", "Cannot tell");
  await sees(page, "section", "No other complete session of", "its own service");
  await agreesWithCommand(page, 2);

  await page.goto(`check?session=${slow}&budget=total(phisics) < 1s`);
  await sees(page, "tr", "missing", 'the nearest name is "physics"');
  await settled(page);
  await sees(page, "section", "only the budgets are judged");
});
