// Renaming, labelling, pinning and deleting, on a session and on ticked rows.

import assert from "node:assert/strict";
import { openTab, param, scenario, sees } from "./lib/browser.mjs";
import { record, send, span } from "./lib/server.mjs";
import { api, lists, press } from "./lib/list.mjs";

/** @typedef {import("./lib/browser.mjs").Page} Page */

/** @param {string} name @param {Record<string, string>} labels */
const make = (name, labels = {}) => record({ name, labels }, { spans: [span("work", 0, 1000)] });

/** @param {string} session Its path. */
const idOf = (session) => session.slice("sessions/".length);

/** @param {Page} page @param {string} name */
const tickBox = (page, name) => page.getByLabel(`Tick ${name}`, { exact: true });

scenario("a session is renamed, labelled and pinned, and deleted only once it is unpinned", async (page) => {
  const session = await make("draft", { branch: "topic", stale: "yes", owner: "ann" });
  await page.goto(session);
  await press(page, "Edit ▾");
  await page.getByLabel("Name", { exact: true }).fill("baseline");
  await page.getByLabel("Value of branch").fill("main");
  await press(page, "Remove stale");
  await page.getByLabel("New labels").fill(`release="1.2", note=<b>bold</b>\n\nk8s/app=a b`);
  await page.getByLabel("Pinned, which").check();
  await send("PATCH", session, { labels: { owner: "bob" } });
  await press(page, "Save");
  await sees(page, ".title", "baseline", "branch=main", "note=<b>bold</b>");
  await page.locator(".title").getByRole("img", { name: "Pinned" }).waitFor();
  assert.deepEqual((await api(session)).labels, {
    branch: "main",
    "k8s/app": "a b",
    note: "<b>bold</b>",
    owner: "bob",
    release: "1.2",
  });

  await press(page, "Edit ▾");
  await sees(page, ".menu", "Unpin it to delete it");
  await page.getByLabel("Pinned, which").uncheck();
  await press(page, "Save");
  await page.getByRole("img", { name: "Pinned" }).waitFor({ state: "detached" });
  await press(page, "Edit ▾");
  await press(page, "Delete…");
  await sees(page, "dialog", "Delete baseline?");
  await press(page, "Delete");
  await sees(page, ".card", "No sessions yet");
});

scenario(
  "a change that the server refuses keeps the form and what was typed",
  async (page) => {
    await page.goto(await make("strict"));
    await press(page, "Edit ▾");
    await page.getByLabel("Name", { exact: true }).fill("x".repeat(2000));
    await page.keyboard.press("Enter");
    await sees(page, ".menu [role=alert]", "the limit is 1024");
    assert.equal((await page.getByLabel("Name", { exact: true }).inputValue()).length, 2000);
  },
  /status of 400/,
);

scenario("ticked rows are labelled, pinned and renamed together", async (page) => {
  const sessions = [await make("bulk a", { rank: "0", old: "1" }), await make("bulk b", { rank: "1" })];
  await page.goto("./?q=bulk");
  await tickBox(page, "all").check();
  await press(page, "Edit ▾");
  await press(page, "Remove old");
  await page.getByLabel("New labels").fill("team=render");
  await press(page, "Save to all 2");
  await sees(page, "[role=status]", "Changed 2 sessions");
  const changed = await Promise.all(sessions.map(api));
  assert.deepEqual(
    changed.map(({ name, labels }) => [name, labels]),
    [
      ["bulk a", { rank: "0", team: "render" }],
      ["bulk b", { rank: "1", team: "render" }],
    ],
  );
  await press(page, "Pin");
  await sees(page, "[role=status]", "Pinned 2 sessions");
  assert.equal(await page.locator("tbody").getByRole("img", { name: "Pinned" }).count(), 2);
  assert.ok(await page.getByRole("button", { name: "Delete…" }).isDisabled());

  await tickBox(page, "bulk a").uncheck();
  await press(page, "Unpin");
  await sees(page, "[role=status]", "Unpinned 1 session");
  await press(page, "Edit ▾");
  await page.getByLabel("Name", { exact: true }).fill("bulk c");
  await page.keyboard.press("Enter");
  await lists(page, ["bulk c", "bulk a"]);
  assert.deepEqual(
    (await Promise.all(sessions.map(api))).map(({ pinned }) => pinned),
    [true, false],
  );
});

scenario(
  "deleting ticked rows spares the pinned, also one pinned a moment ago, and names them",
  async (page) => {
    const [kept, late] = [await make("old kept"), await make("old late"), await make("old one"), await make("old two")];
    await send("PATCH", kept, { pinned: true });
    await page.goto("./?q=old");
    await tickBox(page, "old two").check();
    await tickBox(page, "old kept").click({ modifiers: ["Shift"] });
    await sees(page, ".ticked", "4 ticked");
    await press(page, "Delete…");
    await page.keyboard.press("Enter");
    await page.locator("dialog").waitFor({ state: "detached" });
    await press(page, "Delete…");
    await sees(page, "dialog", "Delete 3 sessions?", "1 session will stay");
    await send("PATCH", late, { pinned: true });
    await press(page, "Delete");
    await sees(page, "[role=alert]", "Deleted 2 of 4 sessions", "old kept: It is pinned", "old late: It is pinned");
    await lists(page, ["old late", "old kept"]);
    await sees(page, ".ticked strong", "2 ticked");
  },
  /status of 409/,
);

scenario("a session that was spared as pinned stays, although it is unpinned meanwhile", async (page) => {
  const [spared] = [await make("race spared"), await make("race gone")];
  await send("PATCH", spared, { pinned: true });
  await page.goto("./?q=race");
  await tickBox(page, "all").check();
  await press(page, "Delete…");
  await sees(page, "dialog", "Delete race gone?");
  await send("PATCH", spared, { pinned: false });
  await press(page, "Delete");
  await sees(page, "[role=alert]", "Deleted 1 of 2");
  await lists(page, ["race spared"]);
});

scenario("rows are ticked by keys and across searches, and lead to Compare and the timeline", async (page) => {
  const ids = [await make("pair base"), await make("pair head")].map(idOf);
  await page.goto("./?q=pair");
  await tickBox(page, "pair head").focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Space");
  await page.getByRole("searchbox").fill("pair head");
  await sees(page, ".ticked", "1 ticked", "1 not in this list");
  await tickBox(page, "pair head").check();
  await press(page, "Compare");
  assert.deepEqual([await param(page, "base"), await param(page, "head")], ids);
  await sees(page, "[aria-current=page]", "Compare");
  await page.goBack();
  await sees(page, ".ticked", "2 ticked");
  const timeline = page.waitForURL(/\/timeline\?/);
  await press(page, "Timeline");
  await timeline;
  assert.deepEqual(new URL(page.url()).searchParams.getAll("session"), ids);
});

scenario("a session's menu leads by keys to its check, its earlier runs and its SQL", async (page) => {
  const id = idOf(await make("leads"));
  await page.goto(`sessions/${id}`);
  await page.getByRole("button", { name: "Go to" }).press("Enter");
  await sees(page, ":focus", "Check for regressions");
  const links = page.getByLabel("Go to menu").getByRole("link");
  const urls = await links.evaluateAll((all) => all.map((it) => it.getAttribute("href")?.split("/").at(-1)));
  assert.deepEqual(urls, [`check?session=${id}`, `compare?head=${id}`, `sql?session=${id}`]);
  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("Enter");
  await sees(page, "[aria-current=page]", "SQL");
});

scenario("a change that reaches ticked sessions out of sight is asked about first", async (page) => {
  const hidden = await make("unseen one");
  await send("PATCH", hidden, { pinned: true });
  await make("in sight");
  await page.goto(`./?q=sight&tick=${idOf(hidden)}`);
  await tickBox(page, "in sight").check();
  await press(page, "Unpin");
  await sees(page, "dialog", "Unpin 2 sessions?", "hides 1 of the ticked");
  await press(page, "Cancel");
  await press(page, "Edit ▾");
  await page.getByLabel("Name", { exact: true }).fill("out of sight");
  await press(page, "Save to all 2");
  await sees(page, "dialog", "Change 2 sessions?");
  assert.equal((await api(hidden)).name, "unseen one");
  await press(page, "Change");
  await lists(page, ["out of sight", "out of sight"]);
  assert.equal((await api(hidden)).pinned, true);
});

scenario(
  "a change that fails after the user has left the list is still reported",
  async (page) => {
    const session = await make("left behind");
    /** @type {Promise<import("playwright-core").Route>} */
    const held = new Promise((resolve) => void page.route(`**/api/v1/${session}`, resolve));
    await page.goto("./?q=behind");
    await tickBox(page, "left behind").check();
    await press(page, "Pin");
    await openTab(page, "Compare");
    await (await held).abort();
    await sees(page, "[role=alert]", "Pinned 0 of 1 session", "left behind");
  },
  /ERR_FAILED/,
);
