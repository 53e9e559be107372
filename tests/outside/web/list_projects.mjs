// The list for someone who has several projects, on a server that needs tokens, under a path prefix.

import assert from "node:assert/strict";
import { param, scenario, sees } from "./lib/browser.mjs";
import { SERVER, path, send } from "./lib/server.mjs";
import { lists, press } from "./lib/list.mjs";

/** @typedef {import("./lib/browser.mjs").Page} Page */

await fetch(`${SERVER}api/v1/projects`, {
  method: "POST",
  headers: { authorization: `Bearer ${process.env.ADMIN_TOKEN}` },
  body: JSON.stringify({ name: "games" }),
});

/** @param {Page} page @param {string | undefined} token */
async function openListAs(page, token) {
  await page.goto("./");
  await page.getByLabel("Token").fill(String(token));
  await page.keyboard.press("Enter");
}

scenario("one run_id in two projects is two runs, and a reader is offered no changes", async (page) => {
  for (const project of ["default", "games", "games"]) {
    await send("POST", `sessions?project=${project}`, { name: `of ${project}`, labels: { run_id: "nightly" } });
  }
  await openListAs(page, process.env.READ_TOKEN);
  await sees(page, "tr", "of games", "run, 2 sessions");
  await lists(page, ["of default"]);
  await page.getByLabel("Tick all").check();
  await sees(page, ".ticked", "3 ticked");
  assert.equal(await page.getByRole("button", { name: /Edit|Pin|Delete|Upload/ }).count(), 0);
  await page.getByRole("link", { name: "One clock" }).click();
  assert.equal(await param(page, "project"), "games");
});

scenario("an upload with no project chosen waits until one is", async (page) => {
  await openListAs(page, process.env.ADMIN_TOKEN);
  await page.locator("[type=file]").setInputFiles(path("examples/trace.json"));
  await page.getByLabel("Send to").selectOption("games");
  await press(page, "Send");
  await page.getByRole("link", { name: "Overview" }).click();
  await sees(page, "dl", /Project\s*games/);
});

scenario("what was ticked in one project is not ticked in the next", async (page) => {
  await send("POST", "sessions?project=default", { name: "switch from" });
  await send("POST", "sessions?project=games", { name: "switch to" });
  await openListAs(page, process.env.ADMIN_TOKEN);
  await page.getByLabel("Tick switch from").check();
  await page.getByLabel("Project").selectOption("games");
  await page.getByLabel("Tick switch from").waitFor({ state: "detached" });
  await page.getByLabel("Tick switch to").check();
  await press(page, "Delete…");
  assert.equal(await page.locator("dialog h1").textContent(), "Delete switch to?");
});

scenario("signing out leaves no notice of an upload to the next person", async (page) => {
  await openListAs(page, process.env.ADMIN_TOKEN);
  await page.locator("[type=file]").setInputFiles(path("examples/trace.json"));
  await sees(page, ".uploads", "trace.json");
  await press(page, "Sign out");
  await sees(page, "h1", "Sign in");
  assert.equal(await page.getByText("trace.json").count(), 0);
});
