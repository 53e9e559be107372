// Share links, on a server that needs tokens, under a path prefix.

import assert from "node:assert/strict";
import { openTab, scenario, sees, settled, upload } from "./browser.mjs";

/** A line that the program of tests/fixtures/strace/output.strace printed. */
const OUTPUT = 'say "hi';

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
  const link = await page.getByLabel("Link").inputValue();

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
  await page.goto(`${session}?view=overview`);
  await page.getByLabel("Token").fill(String(process.env.READ_TOKEN));
  await page.keyboard.press("Enter");
  await sees(page, "pre", OUTPUT);
  await page.getByRole("button", { name: "Download" }).click();
  const [original] = await Promise.all([page.waitForEvent("download"), page.getByText("Original file").click()]);
  assert.equal(await original.failure(), null);

  await page.getByRole("button", { name: "Share" }).click();
  const field = page.getByLabel("Link");
  const ordinary = await field.inputValue();
  await page.getByLabel("Include the command").check();
  await page.waitForFunction((input) => /** @type {HTMLInputElement} */ (input).value, await field.elementHandle());
  const whole = await field.inputValue();
  await page.getByRole("button", { name: "Sign out" }).click();
  await sees(page, "h1", "Sign in");

  await page.goto(ordinary);
  await sees(page, "main", "This link leaves out the command");
  await page.getByRole("button", { name: "Download" }).click();
  await sees(page, ".menu", "Perfetto trace");
  assert.doesNotMatch(await page.locator("body").innerText(), new RegExp(`Original file|${OUTPUT}`));

  await page.goto(whole);
  await page.reload();
  await sees(page, "pre", OUTPUT);
  await page.getByRole("button", { name: "Download" }).click();
  await sees(page, ".menu", "Original file");
});
