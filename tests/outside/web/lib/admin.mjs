// Steps that the tests of signing in and of the settings share.

import assert from "node:assert/strict";
import { sees } from "./browser.mjs";
import { SERVER } from "./server.mjs";

/** @typedef {import("playwright-core").Page} Page */

/**
 * Calls the API as the admin, or on an open server as anyone.
 * @param {string} method @param {string} route @param {object} [body]
 */
export async function api(method, route, body, token = process.env.ADMIN_TOKEN) {
  const response = await fetch(`${SERVER}api/v1/${route}`, {
    method,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: body instanceof Blob ? body : JSON.stringify(body),
  });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text && JSON.parse(text);
}

/** Uploads a small profile, and gives its session. @param {string} project @param {string} name */
export const profile = (project, name, query = "") =>
  api("POST", `uploads?project=${project}&name=${name}${query}`, new Blob(["main;work 5\nmain;rest 3\n"]));

/** @param {string} name @param {string[]} scopes @param {string[]} [projects] @returns {Promise<string>} Its secret. */
export const newToken = async (name, scopes, projects) =>
  (await api("POST", "tokens", { name, scopes, projects })).secret;

/** @param {Page} page @param {string | undefined} token */
export async function typeToken(page, token) {
  await page.getByLabel("Token").fill(String(token));
  await page.keyboard.press("Enter");
}

/** @param {Page} page @param {string} url */
export async function openSignedIn(page, url, token = process.env.ADMIN_TOKEN) {
  await page.goto(url);
  await typeToken(page, token);
  await sees(page, "header", "Sign out");
}

/** @param {Page} page @param {string} name */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** Types into the fields of the open dialog, by their labels. @param {Page} page @param {Record<string, string>} values */
export async function fillIn(page, values) {
  for (const [label, value] of Object.entries(values)) {
    await page.getByRole("dialog").getByLabel(label, { exact: true }).fill(value);
  }
}
