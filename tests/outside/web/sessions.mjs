// Finding sessions in the list, and coming back to it.

import assert from "node:assert/strict";
import { param, scenario, sees, settled } from "./lib/browser.mjs";
import { SERVER, record, span, upload } from "./lib/server.mjs";
import { api, createMany, lists, press } from "./lib/list.mjs";

/** @typedef {import("./lib/browser.mjs").Page} Page */

const DAY_MS = 24 * 3600 * 1000;
const SPANS = { spans: [span("work", 0, 1000)] };

/** @param {Page} page */
const namesOf = (page) => page.locator(".naming > a").allTextContents();

scenario("a label as its chip shows it, several words, a format and the start of an id find sessions", async (page) => {
  await record({ name: "render fast", labels: { branch: "main" } }, SPANS);
  const slow = await record({ name: "render slow", labels: { branch: "topic", "odd key": 'a "b"' } }, SPANS);
  await upload("examples/trace.json");
  await page.goto("./");
  await settled(page);
  await page.keyboard.press("/");
  for (const [text, name] of [
    ["branch=main", "render fast"],
    ["topic render", "render slow"],
    ["chrome-json", "trace.json"],
    [slow.slice("sessions/".length).slice(0, 8), "render slow"],
    ['{branch="main"}', "render fast"],
  ]) {
    await page.keyboard.press("Control+A");
    await page.keyboard.insertText(text);
    await lists(page, [name]);
  }
  await page.keyboard.insertText("{");
  await sees(page, ".nothing", "A selector looks like");
  await page.getByRole("searchbox").fill("nothing-has-this");
  await page.getByRole("link", { name: "Show all sessions" }).click();
  await page.getByRole("link", { name: "odd key=" }).click();
  await lists(page, ["render slow"]);
});

scenario("the days of the filter are the visitor's, and both count", async (page) => {
  const { created_at } = await api(await record({ name: "dated" }, SPANS));
  const devTools = await page.context().newCDPSession(page);
  // These are 25 hours apart, so at any time one of them has another date than UTC.
  for (const timeZone of ["Pacific/Kiritimati", "Pacific/Pago_Pago"]) {
    await devTools.send("Emulation.setTimezoneOverride", { timezoneId: timeZone });
    /** @param {number} later */
    const day = (later) => new Date(Date.parse(created_at) + later * DAY_MS).toLocaleDateString("sv", { timeZone });
    const [from, to] = ["From", "To"].map((label) => page.getByLabel(label, { exact: true }));
    await page.goto(`./?q=dated&from=${day(0)}&to=${day(0)}`);
    await lists(page, ["dated"]);
    await to.fill(day(-1));
    await sees(page, ".nothing", "The first day is after the last");
    await from.fill("");
    await sees(page, ".nothing", "No session matches");
    await to.fill(day(1));
    await lists(page, ["dated"]);
    await from.fill(day(1));
    await sees(page, ".nothing", "No session matches");
    assert.deepEqual([await param(page, "from"), await param(page, "to")], [day(1), day(1)]);
  }
});

scenario("labels are whole, the telling ones first, and the list fits a phone", async (page) => {
  const labels = { arch: "x86", branch: "main", commit: "abcdef0123".repeat(4), host: "ci-17", a: "1", b: "2", c: "3" };
  await record({ name: "labelled", labels }, { samples: [{ stack: ["main"], value: 5 }] });
  await page.goto("./?q=labelled");
  await sees(page, "tr", "labelled", /1 stack\b|1 stack\d/);
  const chips = ["branch=main", "commit=abcdef01", "a=1", "arch=x86", "b=2", "2 more"];
  assert.deepEqual(await page.locator(".label").allTextContents(), chips);
  await page.setViewportSize({ width: 390, height: 700 });
  await page.getByLabel("Tick labelled").check();
  const cutOff = await page
    .locator("main :is(a, button, input, time):visible")
    .evaluateAll((elements) =>
      elements.filter((it) => it.getBoundingClientRect().right > innerWidth).map((it) => it.outerHTML),
    );
  assert.deepEqual(cutOff, []);
  await page.getByRole("link", { name: "2 more" }).click();
  await sees(page, "dl", "host=ci-17", "c=3", labels.commit);
});

scenario("a click on the list lands although the list changes under it", async (page) => {
  const commit = "0123456789".repeat(4);
  await record({ name: "pressed", labels: { commit } }, {});
  // The page would give up on a press that a slow machine draws out.
  await page.addInitScript(() => (AbortSignal.timeout = () => new AbortController().signal));
  await page.goto("./?q=pressed");
  await page.getByRole("link", { name: "commit=01234567", exact: true }).hover();
  await page.mouse.down();
  await Promise.all([
    page.waitForResponse(async (response) => (await response.text()).includes("pressed too")),
    record({ name: "pressed too" }, {}),
  ]);
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await page.mouse.up();
  assert.equal(await param(page, "q"), `{commit="${commit}"}`);
});

scenario("Back returns to the same rows and place, and only the newest are fetched again", async (page) => {
  await createMany(320, (index) => ({ name: `many ${index}` }));
  await page.goto("./?q=many");
  for (const count of [200, 300]) {
    await press(page, "Show older sessions");
    await page
      .locator("tbody tr")
      .nth(count - 1)
      .waitFor();
  }
  const names = await namesOf(page);
  assert.equal(new Set(names).size, 300);
  const chosen = page.getByRole("link", { name: names[250], exact: true });
  await chosen.scrollIntoViewIfNeeded();
  const top = async () => Number((await chosen.boundingBox())?.y);
  const before = await top();
  await chosen.click();
  await sees(page, "h1", names[250]);
  await page.goBack();
  await lists(page, names);
  assert.ok(Math.abs((await top()) - before) <= 1);

  const refresh = await page.waitForRequest(/api\/v1\/sessions\?/);
  assert.equal(new URL(refresh.url()).searchParams.get("limit"), "100");
  await record({ name: "many more" }, SPANS);
  await sees(page, "tbody tr", "many more");
  assert.ok(Math.abs((await top()) - before) <= 1, "a new session must not move the rows in view");
  await page.goto("./?q=many&rows=99999");
  await page.locator("tbody tr").nth(320).waitFor();
});

scenario(
  "a session that does not exist gets the server's words",
  async (page) => {
    await page.goto("sessions/00000000-0000-4000-8000-000000000000");
    await sees(page, "[role=alert]", "no session");
  },
  /status of 404/,
);

scenario("labels are found with any quotes, with commas, and with a selector's operators", async (page) => {
  const red = await record({ name: "typed red", labels: { team: "red", tags: "a,b", rack: "top left" } }, SPANS);
  await record({ name: "typed blue", labels: { team: "blue", rack: 'the "old" one' } }, SPANS);
  for (const [text, name] of [
    ["team='red'", "typed red"],
    ["team = blue", "typed blue"],
    ["rack=“top left”", "typed red"],
    ['team="red",tags=a,b', "typed red"],
    ["team=red, rack=top left", "typed red"],
    ["team!=red typed", "typed blue"],
    ['team=~"r.*"', "typed red"],
    [String.raw`rack="the \"old\" one"`, "typed blue"],
    ["{team=red, rack=top left}", "typed red"],
    ['{team!="red"} typed', "typed blue"],
    [`${SERVER}${red}?view=flame`, "typed red"],
  ]) {
    await page.goto(`./?${new URLSearchParams({ q: text })}`);
    await settled(page);
    assert.deepEqual(await namesOf(page), [name], text);
  }
});
