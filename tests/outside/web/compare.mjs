// Compare: how its sides are chosen, which sessions it used, and where its rows and boxes lead.

import assert from "node:assert/strict";
import { openTab, param, scenario, sees, settled } from "./lib/browser.mjs";
import { record, span, upload } from "./lib/server.mjs";
import { backFromSession, commit, history, linkedIds, optionsOf, run, sectionOf, short } from "./lib/runs.mjs";

/** @param {import("./lib/browser.mjs").Page} page @param {string} base @param {string} head */
async function compare(page, base, head) {
  await page.goto("compare");
  await page.getByLabel("Base").fill(base);
  await page.getByLabel("Head").fill(head);
  await page.keyboard.press("Enter");
}

scenario("a comparison warns of a side that is not complete", async (page) => {
  const [base, head] = [await run({ name: "whole" }, 1000), await run({ name: "cut" }, 1000, { batches: 2 })];
  await page.goto(`compare?base=${base}&head=${head}`);
  await sees(page, ".notice", "Head is partial. Part of this capture is missing");
  assert.equal(await page.locator(".notice").count(), 1);
});

scenario("a side is a name, a short id or labels, and is never guessed", async (page) => {
  const [first] = await history("bench", [100_000, 200_000, 300_000], { labels: { branch: "main", host: "my box" } });
  await compare(page, short(first), "bench");
  await sees(page, ".basis", short(first), "the newest of 3 named bench");
  await sees(page, "tr", "physics", "+200.0%");
  await page.getByRole("button", { name: "Swap" }).click();
  await sees(page, "tr", "physics", "-66.7%");

  await compare(page, "bench", "bench");
  await sees(page, ".basis", "apart from the head");
  await sees(page, "tr", "physics", "+50.0%");
  await compare(page, "branch=main host=my box", "bench");
  await sees(page, ".basis", "Base 2 sessions");
  await sees(page, "tr", "physics", "+100.0%");

  const twins = ["abcd0001-0000-4000-8000-000000000000", "abcd0002-0000-4000-8000-000000000000"];
  for (const [index, id] of twins.entries()) await run({ name: `twin ${index}`, id }, 150_000 + index);
  await compare(page, first, "abcd000");
  await sees(page, "[role=alert]", "“abcd000” fits 2 sessions");
  await page.getByRole("link", { name: "twin 0" }).click();
  await sees(page, "tr", "physics", "+50.0%");
  assert.equal(await param(page, "head"), twins[0]);
  await compare(page, "bnech", "bench");
  await sees(page, "[role=alert]", "No session has the name or id “bnech”");
});

scenario("a head alone is compared with earlier complete sessions, which are listed", async (page) => {
  const earlier = await history("solo", [100_000, 100_000]);
  const partial = await run({ name: "solo" }, 1000, { batches: 2 });
  const head = await run({ name: "solo" }, 125_000);
  await run({ name: "solo" }, 900_000);
  await page.goto(`compare?head=${head}&name=physics`);
  await sees(page, "tr[aria-current]", "physics", "+25.0%");
  await page.getByRole("link", { name: "1 left out" }).click();
  await sees(page, "tr", short(partial), "It is not complete");
  assert.deepEqual(await linkedIds(sectionOf(page, "Base: 2 used")), earlier.toReversed());

  await page.goto(`compare?head=${head}&max_sessions=1&view=sessions`);
  await sees(page, ".basis", short(earlier[1]), "older ones are cut off");
  await page.getByRole("link", { name: "Take up to 100 a side" }).click();
  await sees(page, "h2", "Base: 2 used");
  await page.goto(`compare?head=${earlier[0]}`);
  await sees(page, "[role=alert]", "No complete session of solo is older");
});

scenario("a row and a box lead on, to either side", async (page) => {
  const before = await record({ name: "before" }, { spans: [span("draw", 0, 1000), span("old", 1000, 10)] });
  const after = await record({ name: "after" }, { spans: [span("draw", 0, 1500)] });
  await compare(page, "before", "after");
  await page.locator("tr", { hasText: "vanished" }).click();
  await sees(page, ".side", "old", "The head does not have it");
  for (const key of ["ArrowUp", "Enter"]) await page.keyboard.press(key);
  await page.getByLabel("In base").getByRole("link", { name: "Statistics" }).click();
  await page.waitForURL((url) => url.pathname.endsWith(before) && url.searchParams.get("name") === "draw");
  await backFromSession(page);
  await sees(page, "tr[aria-current]", "draw", "+50.0%");
  await page.keyboard.press("Escape");
  assert.equal(await param(page, "name"), null);

  await openTab(page, "Flame graph");
  await page.keyboard.press("ArrowDown");
  await sees(page, ".status", "draw", "+50.0%", "Head 1.50 µs");
  await page.getByLabel("In head").getByRole("link", { name: "Timeline" }).click();
  await page.waitForURL((url) => url.pathname.endsWith(after) && url.searchParams.get("span") === "draw");
});

scenario("a chosen row shows however far down it is", async (page) => {
  const spans = (/** @type {number} */ factor) =>
    Array.from({ length: 400 }, (_, index) => span(`task ${index}`, index * 1e6, factor * (1000 + index)));
  await record({ name: "few" }, { spans: spans(1) });
  await record({ name: "many" }, { spans: spans(2) });
  await page.goto("compare?base=few&head=many&name=task 0");
  await sees(page, "tr[aria-current]", "task 0", "+100.0%");
  await page.waitForFunction(
    () => Number(document.querySelector("tr[aria-current]")?.getBoundingClientRect().bottom) <= innerHeight,
  );
  await page.goto("compare?base=few&head=many&name=absent");
  await sees(page, ".filter", "Neither side has absent");
});

scenario(
  "the list of metrics has those of the sessions",
  async (page) => {
    const id = (await upload("tests/fixtures/pprof/go-cpu.pb.gz")).split("/")[1];
    await compare(page, short(id), short(id));
    await sees(page, ".basis", "Metric cpu");
    await settled(page);
    assert.deepEqual((await optionsOf(page, "Metric")).sort(), ["cpu", "default", "samples"]);
    await page.getByLabel("Metric").selectOption("samples");
    await sees(page, ".basis", "Metric samples");
    await compare(page, await run({ name: "spans" }, 1000), short(id));
    await sees(page, "[role=alert]", "no metric in common. The base has time, calls.");
  },
  /404/,
);

scenario("a side is a commit as the page shows it, or labels with any quotes", async (page) => {
  const labels = { team: "red", rack: "top" };
  const old = await run({ name: "typed", labels: { ...labels, commit: commit(70) } }, 100_000);
  const head = await run({ name: "typed", labels: { commit: commit(71) } }, 300_000);
  const hash = short(commit(70));
  const sides = [hash, commit(70), `commit=${hash}`, "red", "typed team=red", 'team="red" rack=top', "{team=“red”}"];
  for (const base of sides) {
    await compare(page, base, short(commit(71)));
    await sees(page, "tr", "physics", "+200.0%");
    await sees(page, ".basis", short(old), short(head));
  }
  await page.goto(`check?session=${head}&baseline=${hash}&max_regression=10+%25`);
  await sees(page, ".verdict", "Regression");
  await sees(page, ".command", commit(70), "--max-regression 10%");

  await run({ name: "typed", labels: { commit: hash.padEnd(40, "0") } }, 200_000);
  await compare(page, `commit=${hash}`, head);
  await sees(page, "[role=alert]", `Several values of commit start with “${hash}”`);
  await compare(page, hash, head);
  await page.getByRole("link", { name: `commit=${commit(70)}` }).click();
  await sees(page, "tr", "physics", "+200.0%");
});

scenario("a side of several ids tells its commits", async (page) => {
  const [first, second, head] = await history("ranged", [100_000, 100_000, 200_000]);
  await page.goto(`compare?base=${first},${second}&head=${head}`);
  await sees(page, ".basis", `commits ${short(commit(0))} to ${short(commit(1))}`);
});
