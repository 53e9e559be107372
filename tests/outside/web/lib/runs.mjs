// Sessions for the tests of Compare, Trend and Check.

import { createHash } from "node:crypto";
import { SERVER, record, span } from "./server.mjs";

const CALLS = 20;

/** The hash of a made-up commit. @param {number} number */
export const commit = (number) => createHash("sha1").update(String(number)).digest("hex");

/** The first eight letters of an id or a hash, as the page shows it. @param {string} text */
export const short = (text) => text.slice(0, 8);

/**
 * Stores a run that calls `physics` and then `draw` 20 times, and gives its id.
 * @param {{name: string, labels?: object, id?: string, project?: string}} creation
 * @param {number} physicsNs @param {object} [ending]
 */
export async function run(creation, physicsNs, ending) {
  const spans = Array.from({ length: CALLS }, (_, index) => [
    span("physics", index * 1e6, physicsNs),
    span("draw", index * 1e6 + physicsNs, 50_000),
  ]);
  return (await record(creation, { spans: spans.flat() }, ending)).split("/")[1];
}

/**
 * Stores a run for each time, with commits counted from 0, and gives their ids.
 * @param {string} name @param {number[]} times @param {{labels?: object, project?: string}} creation
 */
export async function history(name, times, { labels, project } = {}) {
  const ids = [];
  for (const [index, ns] of times.entries())
    ids.push(await run({ name, project, labels: { commit: commit(index), ...labels } }, ns));
  return ids;
}

/** @param {number} count @param {number} ns */
export const steady = (count, ns) => Array.from({ length: count }, () => ns);

/** The text of each cell of each row. @param {import("playwright-core").Locator} table */
export const cellsOf = (table) =>
  table.locator("tbody tr").evaluateAll((rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent)));

/** The sessions that a part of the page links to. @param {import("playwright-core").Locator} part */
export async function linkedIds(part) {
  const urls = await part.locator("a").evaluateAll((links) => links.map((link) => link.getAttribute("href") ?? ""));
  return urls
    .filter((url) => url.startsWith(`${SERVER}sessions/`))
    .map((url) => new URL(url).pathname.split("/").at(-1));
}

/** @param {import("./browser.mjs").Page} page @param {string} title */
export const sectionOf = (page, title) =>
  page.locator("section", { has: page.getByRole("heading", { name: title, exact: true }) });

/** @param {import("./browser.mjs").Page} page @param {string} label */
export const optionsOf = (page, label) => page.getByLabel(label, { exact: true }).locator("option").allTextContents();

/** Goes back from a session's page. Until that has opened, the page before it still shows. @param {import("./browser.mjs").Page} page */
export async function backFromSession(page) {
  await page.locator(".title").waitFor();
  await page.goBack();
}
