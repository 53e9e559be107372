// The project switcher, and the header at phone width. The server needs tokens and is under a path prefix.

import assert from "node:assert/strict";
import { api, newToken, openSignedIn, profile } from "./lib/admin.mjs";
import { openTab, param, scenario, sees, settled } from "./lib/browser.mjs";
import { upload } from "./lib/server.mjs";

const PHONE = { width: 390, height: 760 };

const trace = await upload("examples/trace.json");
await api("POST", "projects", { name: "games" });
await profile("games", "of-games");

scenario("the chosen project is in the URL, and goes along to every page", async (page) => {
  const switcher = page.locator("header").getByLabel("Project");
  await openSignedIn(page, "./");
  await sees(page, "tr", "trace.json");
  await switcher.focus();
  await page.keyboard.press("End");
  await page.locator("tr", { hasText: "trace.json" }).waitFor({ state: "detached" });
  assert.equal(await page.locator(":focus").inputValue(), "games");

  await page.getByRole("link", { name: "of-games", exact: true }).click();
  for (const tab of ["Overview", "Compare", "Trend", "SQL", "Settings", "Rejections", "Sessions"]) {
    await openTab(page, tab);
    assert.deepEqual([await param(page, "project"), await switcher.inputValue()], ["games", "games"], tab);
  }

  await page.getByRole("link", { name: "of-games", exact: true }).click();
  await sees(page, "h1", "of-games");
  await switcher.selectOption("default");
  await sees(page, "tr", "trace.json");
  await page.goBack();
  await sees(page, "h1", "of-games");
  assert.equal(await switcher.inputValue(), "games");
});

scenario(
  "a visitor with one project has a switcher only to leave another that a link names",
  async (page) => {
    const switcher = page.locator("header").getByLabel("Project");
    await openSignedIn(page, "./?project=default", await newToken("player", ["read"], ["games"]));
    await switcher.selectOption("");
    await sees(page, "tr", "of-games");
    assert.equal(await switcher.count(), 0);
  },
  /status of 404/,
);

scenario("at phone width the header and the current tab are on screen", async (page) => {
  await page.setViewportSize(PHONE);
  await openSignedIn(page, "./", await newToken("somebody.with.a.long.name@example.com", ["admin"]));
  for (const url of [`${trace}?view=overview`, "settings?tab=audit"]) {
    await page.goto(url);
    await settled(page);
    const parts = await page.locator("header :is(a, button, select), main .tabs [aria-current]").all();
    assert.equal(parts.length, 9);
    for (const part of parts) {
      const { x, width } = /** @type {{x: number, width: number}} */ (await part.boundingBox());
      assert.ok(
        x >= 0 && width > 30 && x + width <= PHONE.width,
        `${await part.textContent()} is at ${x}, ${width} wide`,
      );
    }
  }
});
