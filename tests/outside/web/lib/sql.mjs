// Ways to use the SQL page.

import { settled } from "./browser.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** @param {Page} page */
export const editor = (page) => page.getByLabel("Query", { exact: true });

/** @param {Page} page @param {string} query */
export async function run(page, query) {
  await editor(page).fill(query);
  await page.keyboard.press("Control+Enter");
  await settled(page);
}

/** The table's headings and rows, without the last column, which only takes up room. @param {Page} page */
export const cells = (page) =>
  page
    .locator(".sql-rows :is(thead, tbody) tr")
    .evaluateAll((rows) => rows.map((row) => [...row.children].slice(0, -1).map((cell) => cell.textContent)));

/** @param {Page} page @param {string} name */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
