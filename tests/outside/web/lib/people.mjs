// Signing in with the provider of provider.mjs, whose URL is the variable ISSUER.

import { SERVER } from "./server.mjs";

/**
 * From a page that asks to sign in, until the browser is back at the server.
 * @param {import("playwright-core").Page} page @param {string} account
 */
export async function signIn(page, account) {
  await page.getByRole("button", { name: "Sign in", exact: true }).click();
  await page.getByLabel("Account").fill(account);
  await page.keyboard.press("Enter");
  await page.waitForURL((url) => url.href.startsWith(SERVER));
}

/** Changes what the provider does from now on; `{}` makes it behave. @param {object} behaviour */
export async function makeProvider(behaviour) {
  await fetch(`${process.env.ISSUER}/behaviour`, { method: "POST", body: JSON.stringify(behaviour) });
}
