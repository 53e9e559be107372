// A server that needs tokens, under a path prefix.

import assert from "node:assert/strict";
import { scenario, sees } from "./browser.mjs";

scenario("an empty server tells a reader that sending needs another token", async (page) => {
  await page.goto("./");
  await sees(page, ".card", "Sign in", "token create --database URL");
  await page.getByPlaceholder("Token").fill(String(process.env.READ_TOKEN));
  await page.keyboard.press("Enter");
  await sees(page, ".card", "No sessions yet", "scope ingest", "export TRACEDOCK_TOKEN=", "/profiles/api/v1/uploads/");
  assert.doesNotMatch(await page.locator(".card").innerText(), /Drop/);
});
