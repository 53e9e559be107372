// The SQL page: its editor, scope, examples, charts and links.

import assert from "node:assert/strict";
import { openTab, param, scenario, sees, settled } from "./lib/browser.mjs";
import { record, send, span, upload } from "./lib/server.mjs";
import { cells, editor, press, run } from "./lib/sql.mjs";

const spans = [span("draw", 0, 1500), span("load", 2000, 3000)];
const first = await record({ name: "bench", labels: { branch: "main" } }, { spans });
const second = await record({ name: "bench", labels: { branch: "topic" } }, { spans: [span("draw", 0, 2500)] });
const [firstId, secondId] = [first, second].map((path) => path.split("/")[1]);

scenario("a query is put together from the schema, run by keys, and kept in the URL", async (page) => {
  await page.goto(`sql?session=${firstId}`);
  await editor(page).pressSequentially("SELECT 4/2 AS two,");
  const table = page.locator("details", { has: page.getByRole("button", { name: "spans", exact: true }) });
  await table.getByText("columns").click();
  await sees(page, "details[open] li", "self_ns", "integer");
  await table.getByRole("button", { name: "self_ns" }).click();
  await page.keyboard.type(" FROM");
  await press(page, "spans");
  await page.keyboard.type(" ORDER BY start_ns");
  await page.keyboard.press("Control+Enter");
  await sees(page, ".summary", "2 rows", "bench");
  const expected = [
    ["two", "self_ns"],
    ["2", "1.50 µs"],
    ["2", "3.00 µs"],
  ];
  assert.deepEqual(await cells(page), expected);
  assert.equal(await param(page, "query"), "SELECT 4/2 AS two,self_ns FROM spans ORDER BY start_ns");

  await run(page, "SELECT name FROM spans WHERE false");
  await sees(page, ".nothing", "No row matches");
  await page.goBack();
  await sees(page, ".summary", "2 rows");
  await page.reload();
  await settled(page);
  assert.deepEqual(await cells(page), expected);

  await editor(page).fill("SELECT 'a draft'");
  await openTab(page, "Trend");
  await page.goBack();
  await sees(page, ".summary", "2 rows");
  assert.equal(await editor(page).inputValue(), "SELECT 'a draft'");
});

scenario("the scope is a session, several, a selector or a project", async (page) => {
  const query = encodeURIComponent("SELECT count(*) AS spans FROM spans");
  /** @param {string} label @param {string} text */
  async function countWith(label, text) {
    await page.getByLabel(label, { exact: true }).fill(text);
    await press(page, "Run");
    await settled(page);
    return (await cells(page))[1]?.[0];
  }
  await page.goto(`sql?query=${query}&session=${firstId}&session=${secondId}`);
  await sees(page, ".summary", "2 sessions");
  assert.deepEqual((await cells(page))[1], ["3"]);
  assert.equal(await countWith("Session", firstId.slice(0, 8)), "2");
  assert.equal(await countWith("Session", "nobody"), undefined);
  await sees(page, "[role=alert]", "No session has the name or id “nobody”");
  await countWith("Session", "");
  assert.equal(await countWith("Selector", "branch=topic"), "1");
  await sees(page, ".summary", '{branch="topic"}');

  await send("POST", "projects", { name: "empty" });
  await page.reload();
  await page.getByLabel("Project").selectOption("empty");
  await sees(page, ".summary", "in the project empty");
  assert.deepEqual((await cells(page))[1], ["0"]);
});

scenario(
  "a mistake is marked in a quote and selected in the editor",
  async (page) => {
    await page.goto("sql");
    await run(page, "\nSELECT name,\n  '🙂' AS face, nme FROM spans");
    await sees(page, "[role=alert]", "Line 3, column 16: there is no column nme");
    assert.equal(await page.locator("mark").textContent(), "nme");
    await page.keyboard.type("depth");
    assert.equal(await editor(page).inputValue(), "\nSELECT name,\n  '🙂' AS face, depth FROM spans");
  },
  /status of 400/,
);

scenario("a row opens its span, also on a track whose name is shared, and an id its session", async (page) => {
  const thread = (/** @type {number} */ tid) => [
    { ph: "M", name: "thread_name", pid: 1, tid, args: { name: "worker" } },
    { ph: "X", name: "job", pid: 1, tid, ts: 10, dur: 5, args: { owner: `owner-${tid}` } },
  ];
  const session = await send("POST", "uploads", { traceEvents: [...thread(1), ...thread(2)] });
  await page.goto("sql");
  await run(page, "SELECT name, duration_ns FROM spans");
  await sees(page, ".toolbar", "Select session_id and start_ns too");

  await run(page, "SELECT name, track, start_ns, session_id FROM spans WHERE name = 'job'");
  await page.getByRole("cell", { name: "job" }).first().click();
  await sees(page, "[role=alert]", "2 spans fit this row", "tid");

  await run(page, "SELECT name, track, tid, start_ns, session_id FROM spans WHERE name = 'job' ORDER BY tid");
  await page.locator("tbody tr").first().focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await sees(page, ".details", "job", "owner-2");
  await page.goBack();
  await page.getByRole("cell", { name: "job" }).first().click();
  await sees(page, ".details", "job", "owner-1");
  await page.goBack();
  await page.locator("tbody tr[aria-current] a").click();
  await page.waitForURL((url) => url.pathname.endsWith(session));
});

scenario("of two spans that differ only in their attributes, a row opens its own", async (page) => {
  const twins = ["left", "right"].map((side) => ({ ...span("poll", 50, 0), attributes: { side } }));
  const session = await record({ name: "twins" }, { spans: twins });
  await page.goto(`sql?session=${session.split("/")[1]}`);
  await run(page, "SELECT start_ns, depth, attributes FROM spans");
  for (const side of ["right", "left"]) {
    await page.getByRole("cell", { name: side }).click();
    await sees(page, ".details dd", side);
    await page.goBack();
  }
});

scenario("a chart has lines for numbers and times and bars for text, and its settings are in the URL", async (page) => {
  await page.goto("sql");
  const rows = "(2, 30, 'a', -1), (1, 10, 'a', 3), (1, 20, 'b', 1), (null, 5, 'b', 0)";
  await run(page, `SELECT *, to_timestamp(n * 86400) AS day FROM (VALUES ${rows}) t(n, cost_ns, who, change)`);
  await press(page, "Chart");
  await sees(page, ".sql-chart", "Left out: 1 row with no n", "Some rows share their n");
  await page.getByLabel("Series").selectOption("who");
  await page.reload();
  await sees(page, ".chart-legend", "ab");
  await page.getByRole("group", { name: "cost_ns by n" }).press("End");
  await sees(page, ".readout", "cost_ns 30 ns · a · n 2");

  await page.getByLabel("X", { exact: true }).selectOption("day");
  await sees(page, ".plot text", "01-03 00:00");

  await page.getByLabel("X", { exact: true }).selectOption("who");
  await page.getByLabel("Y", { exact: true }).selectOption("change");
  const bars = await page.locator(".bar").evaluateAll((all) => all.map(({ style }) => style.marginLeft + style.width));
  assert.deepEqual(bars, ["0%25%", "25%75%", "25%25%", "25%0%"]);
});

scenario("every example finds rows, and frames and waits open on the timeline", async (page) => {
  await upload("tests/fixtures/pprof/go-cpu.pb.gz");
  await send("POST", "uploads", { traceEvents: [{ ph: "B", name: "hang", pid: 1, tid: 1, ts: 1 }] });
  await page.goto("sql");
  await settled(page);
  const examples = await page.getByLabel("Examples").getByRole("button").allTextContents();
  assert.equal(examples.length, 10);
  for (const title of examples) {
    await press(page, title);
    await settled(page);
    assert.match(await page.locator(".sql-status").innerText(), /^[1-9][\d,]* rows? /, title);
    assert.equal(await page.locator(".sql-rows > table, .sql-chart :is(table, .plot)").count(), 1, title);
  }

  for (const [title, kind] of [
    ["The longest waits for a lock", "lock_wait"],
    ["Frame times", "frame"],
  ]) {
    await press(page, title);
    await press(page, "Table");
    const [, [, duration]] = await cells(page);
    await page.locator("tbody td").first().click();
    await sees(page, ".details", String(duration));
    assert.equal(await param(page, "kind"), kind);
    await page.goBack();
  }
});
