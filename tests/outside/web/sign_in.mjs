// People sign in with a real provider, under a path prefix. The group of `editor` edits the projects web and tools and
// views games, and `viewer` views web.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { afterEach } from "node:test";
import { api, openSignedIn, press } from "./lib/admin.mjs";
import { openTab, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER, path, send } from "./lib/server.mjs";
import { makeProvider, signIn } from "./lib/people.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** @param {string} project @param {string} name */
const upload = (project, name) =>
  send("POST", `uploads?project=${project}&name=${name}`, new Blob(["main;work 5\nmain;rest 3\n"]));
/** @param {Page} page @param {string} name */
const buttons = (page, name) => page.getByRole("button", { name }).count();
/** @param {string} route */
const asAdmin = (route) => api("GET", route, undefined, process.env.INGEST_TOKEN);

const ofWeb = await upload("web", "of-web");
const ofGames = await upload("games", "of-games");
await upload("default", "of-default");
afterEach(() => makeProvider({}));

scenario(
  "with the provider down the page says so, and a token still works",
  async (page) => {
    await makeProvider({ isDown: true });
    await page.goto("./");
    await page.getByRole("button", { name: "Sign in" }).click();
    await sees(page, "body", "Signing in failed: no answer from");
    await page.goto("./");
    await page.getByLabel("Token").fill(String(process.env.INGEST_TOKEN));
    await page.keyboard.press("Enter");
    await sees(page, "tr", "of-default");
  },
  /status of 503/,
);

scenario("a viewer comes back to the page they asked for, reads one project and signs out", async (page) => {
  await page.goto(`${ofWeb}?view=overview`);
  await signIn(page, "viewer");
  await sees(page, "dl", /Project\s*web/, /Sent by\s*admin/);
  assert.equal(page.url(), `${SERVER}${ofWeb}?view=overview`);
  await sees(page, "header", "viewer@example.com");
  assert.equal(await buttons(page, "Edit"), 0);
  assert.equal(await page.evaluate(() => document.cookie), "");

  await page.getByRole("button", { name: "Download" }).click();
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByText("Folded stacks").click()]);
  assert.equal(await file.failure(), null);
  assert.deepEqual((await asAdmin("shares")).items, []);

  await openTab(page, "Sessions");
  assert.deepEqual(await page.locator("tbody tr a:not(.label)").allTextContents(), ["of-web"]);
  assert.deepEqual([await buttons(page, "Upload"), await page.getByLabel("Project").count()], [0, 0]);
  await page.getByRole("button", { name: "Sign out" }).click();
  await sees(page, "h1", "Sign in");
  assert.deepEqual(await page.context().cookies(SERVER), []);
});

scenario("an editor uploads to the chosen project, and edits only where they are an editor", async (page) => {
  await page.goto(ofGames);
  await signIn(page, "editor");
  await sees(page, "h1", "of-games");
  assert.equal(await buttons(page, "Edit"), 0);

  await openTab(page, "Sessions");
  await sees(page, "tr", "of-games", /games.*games/);
  await page.locator("[type=file]").setInputFiles(path("examples/trace.json"));
  await sees(page, "[role=alert]", "choose the project");
  await page.locator("header").getByLabel("Project").selectOption("games");
  await page.getByText("of-web").waitFor({ state: "detached" });
  assert.equal(await buttons(page, "Upload"), 0);
  await page.locator("header").getByLabel("Project").selectOption("tools");
  await page.locator("[type=file]").setInputFiles(path("examples/trace.json"));
  await sees(page, "h1", "trace.json");

  await page.getByRole("button", { name: "Edit" }).click();
  await page.getByLabel("Name", { exact: true }).fill("renamed");
  await page.getByLabel("New labels").fill("branch=main");
  await page.getByRole("checkbox", { name: "Pinned" }).check();
  await page.getByRole("button", { name: "Save" }).click();
  await sees(page, ".title", "renamed", "branch=main");
  const [{ pinned, sent_by }] = (await asAdmin("sessions?project=tools")).items;
  assert.deepEqual([pinned, sent_by], [true, "editor@example.com"]);

  await page.getByRole("button", { name: "Edit" }).click();
  await page.getByRole("checkbox", { name: "Pinned" }).uncheck();
  assert.equal(await buttons(page, "Delete"), 0);
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("checkbox", { name: "Pinned" }).waitFor({ state: "detached" });
  await page.getByRole("button", { name: "Edit" }).click();
  await page.getByRole("button", { name: "Delete" }).click();
  await page.locator("dialog").getByRole("button", { name: "Delete", exact: true }).click();
  await sees(page, "[aria-current=page]", "Sessions");
  assert.deepEqual((await asAdmin("sessions?project=tools")).items, []);
});

scenario("a person reads another project's session through a link, and has tokens of their own", async (page) => {
  const link = await api("POST", `${ofGames}/shares`, {}, process.env.INGEST_TOKEN);
  await page.goto("settings?tab=tokens");
  await signIn(page, "viewer");
  await sees(page, "section", "Your personal tokens", "You have none");
  await page.goto(link.path);
  await sees(page, "h1", "of-games");
  await sees(page, "header", "Sessions", "viewer@example.com");
  await api("DELETE", `shares/${link.id}`, undefined, process.env.INGEST_TOKEN);
});

scenario("an admin sees who has signed in with which groups, and removes them", async (page) => {
  await page.goto("./");
  await signIn(page, "editor");
  await sees(page, "header", "editor@example.com");
  await page.context().clearCookies();
  await openSignedIn(page, "settings?tab=people", process.env.INGEST_TOKEN);
  await sees(page, "[aria-label=People] tr", "editor@example.com", "web");
  await press(page, "Remove editor@example.com");
  await press(page, "Remove");
  await page.locator("tr", { hasText: "editor@example.com" }).waitFor({ state: "detached" });
});

scenario("somebody with no role is told so", async (page) => {
  await page.goto(ofWeb);
  await signIn(page, "stranger");
  await sees(page, ".card", "You have no role yet", "stranger@example.com");
});

for (const [fault, behaviour, words] of /** @type {const} */ ([
  ["has expired", { claims: { exp: Math.floor(Date.now() / 1000) - 1 } }, "it has expired"],
  ["is wrongly signed", { hasWrongKey: true }, "its signature is not by a key of the issuer"],
  ["is for another audience", { claims: { aud: "another-client" } }, "it is for another audience"],
])) {
  scenario(
    `an ID token that ${fault} signs nobody in`,
    async (page) => {
      await makeProvider(behaviour);
      await page.goto("./");
      await signIn(page, "editor");
      await sees(page, "body", "Signing in failed", words);
      await page.goto("./");
      await sees(page, "h1", "Sign in");
    },
    /status of 401/,
  );
}

scenario("the first sign-in after a rotation of the keys works", async (page) => {
  await makeProvider({ rotatesKey: true });
  await page.goto("./");
  await signIn(page, "viewer");
  await sees(page, "tr", "of-web");
});

// Another port of the server's address is the same site, so the browser sends the cookie from there.
for (const [address, status] of /** @type {const} */ ([
  ["127.0.0.1", 403],
  ["127.0.0.2", 401],
])) {
  scenario(`a page on another port of ${address} can link to the server, and cannot post to it`, async (page) => {
    await page.goto("./");
    await signIn(page, "editor");
    await sees(page, "tr", "of-web");
    const html = `<a href="${SERVER}${ofWeb}">Look</a>
      <form method="post" action="${SERVER}api/v1/${ofWeb}/shares"><button>Post</button></form>`;
    const other = createServer((_, response) => response.setHeader("content-type", "text/html").end(html));
    await once(other.listen(0, address).unref(), "listening");
    const url = `http://${address}:${/** @type {import("node:net").AddressInfo} */ (other.address()).port}/`;

    const tab = await page.context().newPage();
    await tab.goto(url);
    const [answer] = await Promise.all([tab.waitForResponse(/shares$/), tab.getByText("Post").click()]);
    assert.equal(answer.status(), status);
    assert.deepEqual((await asAdmin("shares")).items, []);
    const linking = await page.context().newPage();
    await linking.goto(url);
    await linking.getByText("Look").click();
    await sees(linking, "h1", "of-web");
  });
}

scenario("a flame graph's own script zooms and searches, on an origin of its own", async (page) => {
  await page.goto("./");
  await signIn(page, "viewer");
  await settled(page);
  const tab = await page.context().newPage();
  /** @type {Error[]} */
  const errors = [];
  tab.on("pageerror", (error) => errors.push(error));
  await tab.goto(`api/v1/${ofWeb}/flamegraph?format=svg`);
  assert.equal(await tab.evaluate(() => origin), "null");
  tab.once("dialog", (dialog) => dialog.accept("work"));
  await tab.locator("#search").click();
  await sees(tab, "#matched", "62.5%");
  await tab.locator("#frames g", { hasText: "work" }).click();
  await tab.locator("#unzoom:not(.hide)").waitFor();
  assert.deepEqual(errors, []);
});
