// Share links, on a server that needs tokens, under a path prefix.

import assert from "node:assert/strict";
import { openTab, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER, upload } from "./lib/server.mjs";
import { press } from "./lib/list.mjs";

/** @typedef {import("./lib/browser.mjs").Page} Page */

/** A line that the program of tests/fixtures/strace/output.strace printed. */
const OUTPUT = 'say "hi';

/** Makes a link in the open menu, which puts the focus on it. @param {Page} page */
async function makeLink(page) {
  await press(page, "Make a link");
  return page.getByLabel("Link", { exact: true }).and(page.locator(":focus")).inputValue();
}

/** @param {Page} page @param {string} url @param {string | undefined} token */
async function openAs(page, url, token) {
  await page.goto(url);
  await page.getByLabel("Token").fill(String(token));
  await page.keyboard.press("Enter");
}

/** @param {string} route @param {string | undefined} secret */
const getAs = (route, secret) => fetch(`${SERVER}api/v1/${route}`, { headers: { authorization: `Bearer ${secret}` } });

/** @param {string} session Its path. */
async function linksTo(session) {
  const answer = await getAs(`shares?session=${session.slice("sessions/".length)}`, process.env.ADMIN_TOKEN);
  return (await answer.json()).items;
}

scenario("a reader signs in, downloads and shares, and the link works with no token", async (page) => {
  const session = await upload("examples/trace.json");
  const download = async () => {
    await page.getByRole("button", { name: "Download" }).click();
    const [file] = await Promise.all([page.waitForEvent("download"), page.getByText("Folded stacks").click()]);
    assert.equal(await file.failure(), null);
  };
  /** @param {string | undefined} token */
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(String(token));
    await page.keyboard.press("Enter");
  };
  await page.goto(`${session}?view=stats`);
  assert.match(page.url(), /\/profiles\/sessions\//);
  await signIn("not a token");
  await sees(page, "[role=alert]", "does not know this token");
  await signIn(process.env.INGEST_TOKEN);
  await sees(page, "[role=alert]", "lacks the scope read");
  await signIn(process.env.READ_TOKEN);
  await sees(page, "[aria-current=page]", "Statistics");
  await download();
  await page.getByRole("button", { name: "Share" }).click();
  const link = await makeLink(page);

  await openTab(page, "Sessions");
  await sees(page, "tr", "trace.json");
  assert.equal(await page.getByRole("button", { name: "Upload" }).count(), 0);
  await page.getByRole("button", { name: "Sign out" }).click();
  await sees(page, "h1", "Sign in");

  await page.goto(link);
  await sees(page, "[aria-current=page]", "Statistics");
  await openTab(page, "Flame graph");
  await page.reload();
  await settled(page);
  await sees(page, ".status", "100.0%");
  await download();
  await page.goto(link.replace(/tds_.*/, "tds_withdrawn"));
  await sees(page, "[role=alert]", "has expired or was withdrawn");
});

scenario("a link shows the command, the output and the original only if its maker ticks the box", async (page) => {
  const session = await upload("tests/fixtures/strace/output.strace");
  await openAs(page, `${session}?view=overview`, process.env.READ_TOKEN);
  await sees(page, "pre", OUTPUT);
  await page.getByRole("button", { name: "Download" }).click();
  const [original] = await Promise.all([page.waitForEvent("download"), page.getByText("Original file").click()]);
  assert.equal(await original.failure(), null);

  await page.getByRole("button", { name: "Share" }).click();
  const ordinary = await makeLink(page);
  await page.getByLabel("Include the command").check();
  const whole = await makeLink(page);
  await page.getByRole("button", { name: "Sign out" }).click();
  await sees(page, "h1", "Sign in");

  await page.goto(ordinary);
  await sees(page, "main", "This link leaves out the command");
  await page.getByRole("button", { name: "Download" }).click();
  await sees(page, ".menu", "Perfetto trace");
  assert.equal(await page.getByRole("button", { name: /Edit|Share|Go to|Save/ }).count(), 0);
  assert.doesNotMatch(await page.locator("body").innerText(), new RegExp(`Original file|${OUTPUT}`));

  await page.goto(whole);
  await page.reload();
  await sees(page, "pre", OUTPUT);
  await page.getByRole("button", { name: "Download" }).click();
  await sees(page, ".menu", "Original file");
});

scenario("no link is made until one is asked for, and then it is listed, copied and withdrawn", async (page) => {
  const session = await upload("examples/trace.json");
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await openAs(page, `${session}?view=stats`, process.env.READ_TOKEN);
  for (let times = 0; times < 4; times++) {
    await press(page, "Share ▾");
    await page.getByText("You have made no link").waitFor();
    await page.keyboard.press("Escape");
  }
  assert.deepEqual(await linksTo(session), []);

  await press(page, "Share ▾");
  await page.getByLabel("Lasts").selectOption("1 hour");
  const link = await makeLink(page);
  const [{ created_at, expires_at }] = await linksTo(session);
  assert.equal(Math.round((Date.parse(expires_at) - Date.parse(created_at)) / 60_000), 60);
  await press(page, "Copy");
  await sees(page, "button", "Copied");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), link);
  const secret = link.split("#share=")[1];
  assert.equal((await getAs(session, secret)).status, 200);

  await page.reload();
  await press(page, "Download ▾");
  await Promise.all([page.waitForEvent("download"), press(page, "Folded stacks")]);
  await press(page, "Share ▾");
  await sees(page, ".share-links", "you can copy only those", "Made by reader");
  assert.equal(await page.locator(".share-links li").count(), 1, "the download's own link is not listed");
  assert.equal(await page.getByRole("button", { name: "Copy" }).count(), 0);
  await press(page, "Withdraw");
  await sees(page, ".share-links", "You have made no link");
  assert.equal((await getAs(session, secret)).status, 401);
});

scenario("each menu stays on a phone's screen", async (page) => {
  const screen = { width: 390, height: 560 };
  await page.setViewportSize(screen);
  await openAs(page, await upload("examples/trace.json"), process.env.ADMIN_TOKEN);
  for (const [title, text] of [
    ["Edit", "Delete"],
    ["Share", "Nobody has a link"],
    ["Go to", "SQL"],
    ["Download", "CSV"],
  ]) {
    await press(page, `${title} ▾`);
    await sees(page, ".menu:popover-open", text);
    await settled(page);
    const box = await page.getByLabel(`${title} menu`).boundingBox();
    assert.ok(box && box.x >= 0 && box.x + box.width <= screen.width, title);
    assert.ok(box.y >= 0 && box.y + box.height <= screen.height, title);
    await page.keyboard.press("Escape");
  }
});
