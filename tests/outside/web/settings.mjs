// Tokens, grants, share links, projects and the audit list. The server needs tokens and is under a path prefix.

import assert from "node:assert/strict";
import { api, fillIn, newToken, openSignedIn, press, profile } from "./lib/admin.mjs";
import { openTab, param, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER } from "./lib/server.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** @param {Page} page */
const offeredTabs = (page) => page.getByRole("navigation", { name: "Settings" }).getByRole("link").allTextContents();

/** @param {Page} page @param {string} text */
const rowGoes = (page, text) => page.locator("tr", { hasText: text }).waitFor({ state: "detached" });

await api("POST", "projects", { name: "games" });

scenario("a token is created by keys, shown once, and revoked", async (page) => {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await openSignedIn(page, "settings?tab=tokens");
  await page.getByRole("button", { name: "New token" }).press("Enter");
  await page.keyboard.type("<b>ci</b>\n");
  await sees(page, "dialog [role=alert]", "Tick at least one scope");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Space");
  await page.getByRole("checkbox", { name: "games" }).check();
  await fillIn(page, { "Expires after": "90" });
  await page.keyboard.press("Enter");
  await sees(page, "dialog [role=alert]", "with its unit");
  await page.keyboard.type("d\n");

  await press(page, "Copy");
  await sees(page, "button", "Copied");
  const secret = await page.evaluate(() => navigator.clipboard.readText());
  const { name, projects, expires_at } = await api("GET", "access", undefined, secret);
  assert.deepEqual([name, projects], ["<b>ci</b>", [{ name: "games", scopes: ["ingest"] }]]);
  assert.equal(Math.round((Date.parse(expires_at) - Date.now()) / 86_400_000), 90);
  await page.keyboard.press("Escape");
  await page.getByLabel("Secret").waitFor({ state: "detached" });
  await sees(page, "tr", "<b>ci</b>", "ingest", "games");

  await press(page, "Revoke the token <b>ci</b>");
  await page.keyboard.press("Enter");
  await press(page, "Revoke the token <b>ci</b>");
  await press(page, "Revoke");
  await rowGoes(page, "<b>ci</b>");
  assert.equal((await api("GET", "access", undefined, secret)).name, null);
  assert.equal((await api("GET", "audit?action=token_revoked")).items.length, 1);
});

scenario(
  "grants are added and removed, and the server's refusal shows in the form",
  async (page) => {
    await openSignedIn(page, "settings?tab=people");
    await sees(page, "main", "Nobody has been given a role", "Nobody has signed in yet");
    await press(page, "New grant");
    await page.getByLabel("For", { exact: true }).selectOption("job");
    await fillIn(page, { Issuer: "https://ci.invalid", Audience: "tracedock", Claims: "ref=main" });
    await page.getByRole("checkbox", { name: "ingest" }).check();
    await press(page, "Grant");
    await sees(page, "dialog [role=alert]", /\w/);

    await page.getByLabel("For", { exact: true }).selectOption("group");
    await fillIn(page, { Group: "players" });
    await page.getByLabel("Role").selectOption("editor");
    await page.getByRole("dialog").getByLabel("Project").selectOption("games");
    await press(page, "Grant");
    await sees(page, "tr", "the group players", "editor", "games");
    const [{ group, role, project }] = (await api("GET", "grants")).items;
    assert.deepEqual([group, role, project], ["players", "editor", "games"]);

    await press(page, "Remove the grant for the group players");
    await press(page, "Remove");
    await sees(page, "main", "Nobody has been given a role");
  },
  /status of 4\d\d/,
);

scenario("share links page, keep their pages in the URL, and are withdrawn", async (page) => {
  const [many, one] = [await profile("default", "much-shared"), await profile("games", "once-shared")];
  await Promise.all(Array.from({ length: 100 }, () => api("POST", `sessions/${many.id}/shares`, {})));
  const link = await api("POST", `sessions/${one.id}/shares`, { expires_in_seconds: 3600, include_private: true });
  await openSignedIn(page, "settings?tab=shares");
  await sees(page, "main", "These are the first 100.");
  await press(page, "Show more");
  await sees(page, "tr", "once-shared", "games", "admin", "also the command and output");
  await page.reload();
  await press(page, "Withdraw the link to once-shared");
  await press(page, "Withdraw");
  await rowGoes(page, "once-shared");
  assert.equal(await page.locator("tbody tr").count(), 100);
  assert.equal((await api("GET", "access", undefined, link.secret)).session, null);
});

scenario("a project is created, and shows its usage against a quota", async (page) => {
  await openSignedIn(page, "settings");
  await press(page, "New project");
  await page.keyboard.type("Tools\n");
  await sees(page, "h1", "Projects / tools");
  await sees(page, "header select", "tools");
  await sees(page, "main", "Nothing has been sent");
  await Promise.all([profile("tools", "linker"), profile("tools", "linker"), profile("tools", "compiler")]);

  await press(page, "Change quotas");
  await fillIn(page, { "Stored data": "1.5 gib", "Live sessions": "4" });
  await press(page, "Save");
  await sees(page, "dl", "of 1.50 GiB", "0 of 4");
  const { quota_bytes, quota_live_sessions } = await api("GET", "projects/tools");
  assert.deepEqual([quota_bytes, quota_live_sessions], [1.5 * 2 ** 30, 4]);

  const sessionsOf = (/** @type {string} */ name) =>
    page.locator("tr", { hasText: name }).locator("td").nth(1).innerText();
  assert.deepEqual([await sessionsOf("linker"), await sessionsOf("compiler")], ["2", "1"]);
  await page.getByLabel("By", { exact: true }).selectOption("sender");
  assert.deepEqual([await sessionsOf("admin"), await param(page, "by")], ["3", "sender"]);
});

scenario("retention is saved only after its dry run has been seen", async (page) => {
  const RULES = 'forever {service_name="release"}\n36h {event="pull_request"}';
  await api("POST", "projects", { name: "nightly" });
  await profile("nightly", "doomed");
  await api("PATCH", `sessions/${(await profile("nightly", "treasured")).id}`, { pinned: true });
  await openSignedIn(page, "settings?tab=projects&name=nightly");
  await press(page, "Change retention");
  await fillIn(page, { Rules: RULES, Age: "30d", Size: "1B" });
  await press(page, "Preview");
  await sees(page, "dialog", "1 session with", "The project's size", "doomed", "Save and delete 1 session");
  await page.keyboard.press("Escape");
  await settled(page);
  assert.equal((await api("GET", "projects/nightly")).retention_age_seconds, null);

  await fillIn(page, { Size: "80GiB" });
  await press(page, "Preview");
  await sees(page, "dialog", "It would delete no session now");
  await press(page, "Save");
  await sees(page, "dl", '36h {event="pull_request"}', "30d", "80.0 GiB");
  const saved = await api("GET", "projects/nightly");
  assert.deepEqual(
    [
      saved.retention_rules[0].forever,
      saved.retention_rules[1].age_seconds,
      saved.retention_age_seconds,
      saved.retention_bytes,
    ],
    [true, 36 * 3600, 30 * 86_400, 80 * 2 ** 30],
  );
  await press(page, "Change retention");
  assert.equal(await page.getByLabel("Rules").inputValue(), RULES);
});

scenario("ages may be typed in words, and the question says how each was read", async (page) => {
  await api("POST", "projects", { name: "worded" });
  await openSignedIn(page, "settings?tab=projects&name=worded");
  await press(page, "Change retention");
  await fillIn(page, { Rules: '2 weeks {event="push"}', Age: "6 months" });
  await press(page, "Preview");
  await sees(page, "[role=alert]", "Cannot use “6 months”");
  await fillIn(page, { Age: "6m" });
  await press(page, "Preview");
  await sees(page, "dialog", '{event="push"} for 14 days', "other sessions for 6 minutes");
});

scenario("the audit list is filtered, and rejections say why", async (page) => {
  await api("DELETE", `sessions/${(await profile("games", "regretted")).id}`);
  await openSignedIn(page, "settings?tab=audit");
  await sees(page, "tr", "Deleted a session", "admin", "name=regretted", "games");
  await page.getByLabel("Action").selectOption("project_created");
  await rowGoes(page, "regretted");
  await sees(page, "tr", "Created a project", "games");
  await page.getByLabel("Who").fill("nobody");
  await page.keyboard.press("Enter");
  await sees(page, "main", "No entry matches");

  await openTab(page, "Rejections");
  await sees(page, "main", "Nothing has been refused");
  await fetch(`${SERVER}api/v1/uploads?name=anonymous`, { method: "POST", body: "main 1\n" });
  await sees(page, "tr", "needs a token", "401 unauthorized", "anonymous", "127.0.0.1");
});

scenario("a reader and an admin of one project are offered only what they may do", async (page) => {
  await openSignedIn(page, "settings?tab=audit", process.env.READ_TOKEN);
  await sees(page, "main", "Only an admin");
  assert.deepEqual(await offeredTabs(page), [
    "Projects",
    "Share links",
    "Tracy",
    "Scraping",
    "Recordings",
    "Rejections",
  ]);
  for (const tab of await offeredTabs(page)) {
    await openTab(page, tab);
    assert.equal(await page.locator("main button").count(), 0, tab);
  }
  await press(page, "Sign out");
  await sees(page, "h1", "Sign in");

  await openSignedIn(page, "settings", await newToken("games-admin", ["admin"], ["games"]));
  await sees(page, "tr", "games");
  assert.equal(await page.locator("main button").count(), 0);
  await page.getByRole("link", { name: "games" }).click();
  await sees(page, "h1", "Projects / games");
  assert.deepEqual(await page.locator("main button").allTextContents(), ["Change retention"]);
  await openTab(page, "People");
  assert.deepEqual(await page.locator("main h2").allTextContents(), ["Grants"]);
});
