// What the scripts about the list of sessions share.

import { SERVER, send } from "./server.mjs";

/** @typedef {import("./browser.mjs").Page} Page */

/** The answer of a server that needs no token. @param {string} route */
export const api = async (route) => (await fetch(`${SERVER}api/v1/${route}`)).json();

/** @param {Page} page @param {string | RegExp} name */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** Waits until the list shows just these sessions, in this order. @param {Page} page @param {string[]} names */
export async function lists(page, names) {
  await page.waitForFunction((names) => {
    const links = [...document.querySelectorAll(".naming > a:first-child")];
    return JSON.stringify(links.map((link) => link.textContent)) === JSON.stringify(names);
  }, names);
}

/**
 * Makes live sessions with no events, several at a time.
 * @param {number} count @param {(index: number) => object} creation
 */
export async function createMany(count, creation) {
  const indexes = Array(count).keys();
  const work = async () => {
    for (const index of indexes) await send("POST", "sessions", creation(index));
  };
  await Promise.all(Array.from({ length: 16 }, work));
}
