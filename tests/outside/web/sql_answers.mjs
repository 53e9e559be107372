// The SQL page never shows or saves an answer that is wrong or short without saying so.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { param, scenario, sees, settled } from "./lib/browser.mjs";
import { cells, editor, press, run } from "./lib/sql.mjs";

const UNFINISHED = '{"columns":[{"name":"a","type":"Int64"}],"items":[{"a":1}';

/** @param {import("playwright-core").Page} page */
async function downloadCsv(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download CSV")]);
  return readFile(await download.path(), "utf8");
}

scenario("values keep their digits and their text, and columns their order", async (page) => {
  await page.goto("sql");
  await run(
    page,
    `SELECT 9223372036854775807 AS big, [9007199254740993] AS list, 1234567 AS wait_ns, 1 / 3.0 AS "2",
       '<b>"},{\\' AS "__proto__", null AS nothing, a.n, b.n FROM (SELECT 1 AS n) a, (SELECT 2 AS n) b`,
  );
  assert.deepEqual(await cells(page), [
    ["big", "list", "wait_ns", "2", "__proto__", "nothing", "n", "n_2"],
    ["9223372036854775807", "[9007199254740993]", "1.23 ms", "0.333", '<b>"},{\\', "null", "1", "2"],
  ]);
  assert.equal(await page.getByText("1.23 ms", { exact: true }).getAttribute("title"), "1234567");
  await page.getByLabel("Exact values").check();
  await page.reload();
  await sees(page, "tbody tr", "1234567", "0.33333333");
});

scenario("a huge answer is cut and says so, and its CSV is whole and safe", async (page) => {
  await page.goto("sql");
  await run(page, "SELECT value FROM generate_series(1, 100000000000)");
  await sees(page, ".notice", "The answer is cut", "10,000 rows");
  await run(page, "SELECT value FROM generate_series(1, 10000)");
  await sees(page, ".summary", /^10,000 rows/);
  assert.equal(await page.locator(".sql-result .notice").count(), 0);

  await run(page, "SELECT value, '=1+1' AS text FROM generate_series(1, 30000) ORDER BY value");
  await sees(page, ".summary", "The first 10,000 rows");
  const lines = (await downloadCsv(page)).trimEnd().split("\r\n");
  assert.deepEqual([lines.length, lines[0], lines.at(-1)], [30_001, '"value","text"', `30000,"'=1+1"`]);
});

scenario(
  "a query that fails late saves no file",
  async (page) => {
    let files = 0;
    page.on("download", () => files++);
    await page.goto("sql");
    await run(page, "SELECT value, 1 / (value - 900000) AS ratio FROM generate_series(1, 1000000)");
    await press(page, "Download CSV");
    // The server's threads promise no order, so the failure may also come before any row is sent.
    await sees(page, "[role=alert]", /broke off|Divide by zero/);
    assert.equal(files, 0);
  },
  /Failed to load resource/,
);

scenario(
  "a connection that breaks after some rows gives an error and no table",
  async (page) => {
    const server = createServer((request, response) => {
      request.resume().on("end", () => response.write(UNFINISHED, () => response.socket?.end()));
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    await page.goto("sql");
    await settled(page);
    await page.route("**/api/v1/sql", (route) => route.continue({ url: `http://127.0.0.1:${port}/` }));
    await run(page, "SELECT 1 AS a");
    await sees(page, "[role=alert]", "broke off");
    assert.equal(await page.locator("table").count(), 0);
    server.close();
  },
  /Failed to load resource/,
);

scenario("a broken answer is noticed when a proxy passes it on as a whole one", async (page) => {
  await page.goto("sql");
  await run(page, "SELECT 1 AS a");
  await page.route(/format=csv/, (route) => route.fulfill({ body: '"a"\r\n1\r\n"the answer broke off: no time\n' }));
  await press(page, "Download CSV");
  await sees(page, "[role=alert]", "broke off", "no time");

  for (const [end, reason] of [
    ["\nthe answer broke off: a ]} in it\n", "a ]} in it"],
    ["", "the connection was lost"],
  ]) {
    await page.route("**/api/v1/sql", (route) => route.fulfill({ body: UNFINISHED + end }));
    await press(page, "Run");
    await sees(page, "[role=alert]", "broke off", reason);
    assert.equal(await page.locator("table").count(), 0);
  }
});

scenario("a running query is cancelled by its button or by Escape", async (page) => {
  await page.goto("sql");
  await settled(page);
  await editor(page).fill("SELECT max(value % 7) FROM generate_series(1, 1000000000000)");
  for (const cancel of [() => press(page, "Cancel"), () => page.keyboard.press("Escape")]) {
    await Promise.all([page.waitForRequest("**/api/v1/sql"), press(page, "Run")]);
    await Promise.all([page.waitForEvent("requestfailed"), cancel()]);
    await sees(page, ".nothing", "The query was cancelled");
  }
});

scenario("a query that is too long for a request's URL survives a reload", async (page) => {
  await page.goto("sql");
  await run(page, `SELECT length('${"é&".repeat(10_000)}') AS letters`);
  assert.equal(await param(page, "query"), null);
  await page.reload();
  await sees(page, "td", "20000");
  await run(page, "SELECT 1");
  assert.equal(await page.evaluate(() => location.hash), "");
});

scenario(
  "a query that met an outage runs once the server is back",
  async (page) => {
    await page.goto("sql");
    await settled(page);
    await page.route("**/api/v1/**", (route) => route.abort());
    await run(page, "SELECT 6 * 7 AS answer");
    await sees(page, "[role=alert]", "Cannot reach the server");
    await page.unrouteAll();
    await sees(page, "td", "42");
  },
  /Failed to load resource/,
);
