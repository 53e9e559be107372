// `tracedock login` with a real provider, under a path prefix. `editor` edits the project web and views games.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { scenario, sees } from "./lib/browser.mjs";
import { SERVER, path } from "./lib/server.mjs";
import { signIn } from "./lib/people.mjs";

/** The browser's visit to the command's port, where it also looks for an icon. */
const CALLBACK = /^fetched http:\/\/127\.0\.0\.1:\d+\/(\?state=|favicon)|status of 404|ERR_CONNECTION_REFUSED/;

/** @param {string[]} words */
function start(...words) {
  const env = { HOME: process.env.COMMAND_HOME, TRACEDOCK_URL: SERVER, BROWSER: "/bin/true" };
  const command = spawn(String(process.env.TRACEDOCK), words, { env, timeout: 120_000 });
  let printed = "";
  /** @type {Promise<string>} */
  const url = new Promise((resolve) => {
    for (const output of [command.stdout, command.stderr]) {
      output.on("data", (text) => {
        printed += text;
        const found = /^(http.*)\n/m.exec(printed);
        if (found) resolve(found[1]);
      });
    }
    command.on("close", () => resolve(printed));
  });
  const ended = once(command, "close");
  /** @param {number} status @param {RegExp} text */
  async function expect(status, text) {
    assert.equal((await ended)[0], status, printed);
    assert.match(printed, text);
  }
  return { url, expect, input: command.stdin };
}

scenario(
  "a person signs in and approves, the commands work, and the page revokes the token",
  async (page) => {
    const login = start("login");
    await page.goto(await login.url);
    await signIn(page, "editor");
    await sees(page, "dl", "editor@example.com", "All of yours: games, web", "30 days");
    await sees(page, "section", "You have none");
    await page.getByRole("button", { name: "Approve" }).click();
    await sees(page, "body", "go back to the terminal");
    await login.expect(0, /Logged in to .* as editor@example.com/);
    await start("push", "--json", path("examples/trace.json")).expect(0, /"project": "web"/);
    await start("ls").expect(0, /trace\.json/);

    await page.goto("login");
    await sees(page, "section", "login on", "ingest, read, edit", "games, web");
    await page.getByRole("button", { name: "Revoke" }).click();
    await page.getByRole("button", { name: "Revoke", exact: true }).click();
    await sees(page, "section", "You have none");
    await start("ls").expect(1, /run `tracedock login` again/);
  },
  CALLBACK,
);

scenario("with no browser at hand the page shows a code to paste", async (page) => {
  const login = start("login", "--no-browser", "--project", "web", "--scope", "read", "--expires-in", "2h");
  await page.goto(await login.url);
  await signIn(page, "editor");
  await sees(page, "dl", /Projects\s*web\s*Scopes\s*read\s*Lasts\s*2 hours/);
  await page.getByRole("button", { name: "Approve" }).click();
  login.input.write(`${await page.locator("pre").textContent()}\n`);
  await login.expect(0, /Logged in/);
  await start("push", path("examples/trace.json")).expect(1, /needs the ingest scope/);
  await start("logout").expect(0, /Logged out/);
});

scenario(
  "a link cannot name another host, and declining ends the command",
  async (page) => {
    const login = start("login");
    await page.goto((await login.url).replace(/port=\d+/, "port=1@127.0.0.2"));
    await signIn(page, "editor");
    await sees(page, "main", "no valid port");
    await page.goto(await login.url);
    await page.getByRole("button", { name: "Decline" }).click();
    await login.expect(1, /declined/);
  },
  CALLBACK,
);
