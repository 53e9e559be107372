// Signing in with a token, and share links for those who have. The server needs tokens, is under a path prefix, and
// was started with FIRST_ADMIN_TOKEN.

import assert from "node:assert/strict";
import { api, newToken, openSignedIn, press, profile, typeToken } from "./lib/admin.mjs";
import { openTab, scenario, sees } from "./lib/browser.mjs";

/** @param {string} id */
const share = (id) => api("POST", `sessions/${id}/shares`, {});

scenario("an empty server tells a reader that sending needs another token", async (page) => {
  await page.goto("./");
  await sees(page, ".card", "Sign in", "token create --database URL");
  await page.getByPlaceholder("Token").fill(String(process.env.READ_TOKEN));
  await page.keyboard.press("Enter");
  await sees(page, ".card", "No sessions yet", "scope ingest", "export TRACEDOCK_TOKEN=", "/profiles/api/v1/uploads/");
  assert.doesNotMatch(await page.locator(".card").innerText(), /Drop/);
});

scenario("an admin token with +, / and = signs in, and one that no header can carry gets a message", async (page) => {
  assert.match(String(process.env.FIRST_ADMIN_TOKEN), /\+.*\/.*=/);
  await page.goto("./");
  await typeToken(page, "td_“пароль”");
  await sees(page, "[role=alert]", "only ASCII");
  await typeToken(page, ` ${process.env.FIRST_ADMIN_TOKEN} `);
  await sees(page, "header", "Settings", "Sign out");
  await page.reload();
  await sees(page, "main", "No sessions yet");
});

scenario("signed in, a share link opens its session with the usual navigation, dead or not", async (page) => {
  const { id } = await profile("default", "shared");
  const [good, dead] = [await share(id), await share(id)];
  await openSignedIn(page, "./", process.env.READ_TOKEN);
  await api("DELETE", `shares/${dead.id}`);
  for (const path of [good.path, dead.path, `sessions/${id}#share=ключ`]) {
    await page.goto(path);
    await sees(page, "h1", "shared");
    await sees(page, "header", "reader", "Sign out");
    await sees(page, "button", "Share");
    await openTab(page, "Sessions");
    await sees(page, "tr", "shared");
  }
});

scenario(
  "a link opens a session that the signed-in visitor cannot read, until it is withdrawn",
  async (page) => {
    const token = await newToken("games", ["edit"], ["games"]);
    await profile("games", "own");
    const link = await share((await profile("default", "foreign")).id);
    await openSignedIn(page, "./", token);
    await page.goto(link.path);
    await openTab(page, "Overview");
    await sees(page, "main", "foreign", "This link leaves out the command");
    await sees(page, "header", "games", "Sign out");
    assert.equal(await page.getByRole("button", { name: /^(Share|Edit)/ }).count(), 0);
    await openTab(page, "Sessions");
    await sees(page, "tr", "own");
    assert.equal(await page.locator("tr", { hasText: "foreign" }).count(), 0);

    await page.goBack();
    await sees(page, "h1", "foreign");
    await api("DELETE", `shares/${link.id}`);
    await page.reload();
    await sees(page, "h1", "This link has expired or was withdrawn");
  },
  /status of 404/,
);

scenario("a visitor with only a link has no navigation, and can sign in", async (page) => {
  await page.goto((await share((await profile("default", "for-a-guest")).id)).path);
  await sees(page, "h1", "for-a-guest");
  await sees(page, "header", "Shared with you");
  assert.equal(await page.getByLabel("Pages").count(), 0);
  await press(page, "Sign in");
  await typeToken(page, process.env.READ_TOKEN);
  await sees(page, "tr", "for-a-guest");
});

scenario(
  "a token that is revoked while the page is open leads back to signing in",
  async (page) => {
    await openSignedIn(page, "./", await newToken("brief", ["read"]));
    await sees(page, "tr", "shared");
    await api("DELETE", "tokens/brief");
    await sees(page, "[role=alert]", "has expired or was withdrawn");
    await press(page, "Sign in again");
    await sees(page, "h1", "Sign in");
  },
  /status of 401/,
);
