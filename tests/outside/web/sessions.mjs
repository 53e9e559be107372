// The list of sessions, and what is done with them. The server starts empty.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { SERVER, param, path, record, scenario, sees, upload } from "./browser.mjs";

scenario("an empty server says how to begin, and a dropped file becomes a session", async (page) => {
  await page.goto("./");
  await sees(page, ".card", "No sessions yet", `curl -T trace.json ${SERVER}api/v1/uploads/`);
  const text = await readFile(path("examples/trace.json"), "utf8");
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "dropped.json"));
    return transfer;
  }, text);
  await page.dispatchEvent("main", "drop", { dataTransfer });
  await sees(page, ".title", "dropped.json", "complete", "chrome-json");
});

scenario(
  "a file that cannot be read, and a session that does not exist, get the server's words",
  async (page) => {
    await page.goto("./");
    const file = { name: "noise.bin", mimeType: "application/octet-stream", buffer: Buffer.from([1, 0, 255, 3]) };
    await page.locator("[type=file]").setInputFiles(file);
    await sees(page, "[role=alert]", "noise.bin", "format");
    await page.goto("sessions/00000000-0000-4000-8000-000000000000");
    await sees(page, "[role=alert]", "no session", "Try again");
  },
  /status of (404|422)/,
);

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

scenario("the original downloads, and Perfetto is handed the range in view", async (page) => {
  const session = await upload("examples/trace.json");
  await page.goto(`${session}?from_ns=0&to_ns=5000000`);
  await page.getByRole("button", { name: "Download" }).click();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Original file").click()]);
  assert.deepEqual(await readFile(await download.path()), await readFile(path("examples/trace.json")));

  // Perfetto's side of the handshake, answered within the browser.
  const body = `<script>onmessage = ({ data, source }) => data === "PING"
    ? source.postMessage("PONG", "*")
    : (document.body.textContent = data.perfetto.buffer.byteLength + " bytes")</script><body>`;
  await page
    .context()
    .route("https://ui.perfetto.dev/**", (route) => route.fulfill({ contentType: "text/html", body }));
  const [viewer] = await Promise.all([page.waitForEvent("popup"), page.getByText("Open in Perfetto").click()]);
  const slice = await page.request.get(`api/v1/${session}/download?format=perfetto&from_ns=0&to_ns=5000000`);
  await sees(viewer, "body", `${(await slice.body()).length} bytes`);
});
