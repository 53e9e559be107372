// Uploads and downloads. The server starts empty.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { openTab, scenario, sees } from "./lib/browser.mjs";
import { SERVER, path, upload } from "./lib/server.mjs";
import { api, press } from "./lib/list.mjs";

/** @typedef {import("./lib/browser.mjs").Page} Page */

const TRACE = await readFile(path("examples/trace.json"));
const PHOTO = Buffer.from([0xff, 0xd8, 0xff, 0xe0, 0, 16, ...Buffer.from("JFIF"), 0]);
const UPLOADS = /\/api\/v1\/uploads/;

/** @param {Page} page @param {Record<string, Buffer>} files By name. */
async function drop(page, files) {
  await page.getByRole("button", { name: "Upload" }).waitFor();
  const dataTransfer = await page.evaluateHandle(
    (files) => {
      const transfer = new DataTransfer();
      for (const { name, bytes } of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    Object.entries(files).map(([name, bytes]) => ({ name, bytes: [...bytes] })),
  );
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

/** Holds uploads back until the function that it gives is called. @param {Page} page */
async function holdUploads(page) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(null)));
  await page.route(UPLOADS, (route) => released.then(() => route.continue()));
  return release;
}

/** Whether the page would ask before its tab closes. @param {Page} page */
const asksBeforeClosing = (page) =>
  page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));

scenario("an empty server says how to begin, and a dropped file becomes a session", async (page) => {
  await page.goto("./");
  await sees(page, ".card", "No sessions yet", `curl -T trace.json ${SERVER}api/v1/uploads/`);
  await drop(page, { "dropped.json": TRACE });
  await sees(page, ".title", "dropped.json", "complete", "chrome-json");
});

scenario(
  "a good file opens although a photo was refused before it",
  async (page) => {
    await page.goto("./");
    await drop(page, { "photo.jpg": PHOTO });
    await sees(page, "[role=alert]", /^photo.jpg: the file is a JPEG/);
    await drop(page, { "good.json": TRACE });
    await sees(page, ".title", "good.json", "complete");
    await press(page, "Dismiss");
    assert.equal(await page.getByRole("alert").count(), 0);
  },
  /status of 422/,
);

scenario(
  "uploads go on after the user leaves the list, and say there how they ended",
  async (page) => {
    await page.goto("./");
    const release = await holdUploads(page);
    await drop(page, { "damaged.bin": Buffer.from([1, 0, 255, 3]) });
    await drop(page, { "later.json": TRACE });
    await openTab(page, "Trend");
    await sees(page, ".uploads", "damaged.bin", "later.json", "Sending");
    assert.equal(await asksBeforeClosing(page), true);
    release();
    await sees(page, ".uploads [role=alert]", "damaged.bin", "format");
    await sees(page, ".uploads [role=status]", "later.json is stored", "complete");
    assert.equal(await asksBeforeClosing(page), false);
    await sees(page, "[aria-current=page]", "Trend");
    await page.getByLabel("Uploads").getByRole("link", { name: "later.json" }).click();
    await sees(page, ".title", "later.json");
  },
  /status of 422/,
);

scenario(
  "an upload is cancelled, and one that broke off is sent again",
  async (page) => {
    await page.goto("./");
    await page.route(UPLOADS, () => {}, { times: 1 });
    await Promise.all([page.waitForRequest(UPLOADS), drop(page, { "unwanted.json": TRACE })]);
    await press(page, "Cancel");
    await page.getByText("unwanted.json").waitFor({ state: "detached" });
    await page.unrouteAll();
    await page.route(UPLOADS, (route) => route.abort());
    await drop(page, { "retried.json": TRACE });
    await sees(page, "[role=alert]", "retried.json", "broke off");
    await page.unrouteAll();
    await press(page, "Send again");
    await sees(page, ".title", "retried.json");
  },
  /net::ERR_FAILED/,
);

scenario("an upload is named and labelled", async (page) => {
  await page.goto("./");
  await press(page, "Upload ▾");
  await page.getByLabel("Name", { exact: true }).fill("nightly & more");
  await page.getByLabel("Labels", { exact: true }).fill("branch");
  await press(page, "Choose files…");
  await sees(page, "[role=alert]", "name=value");
  await page.getByLabel("Labels", { exact: true }).fill("command=make CC=gcc");
  await press(page, "Choose files…");
  await sees(page, "[role=alert]", "one label or several");
  await page.getByLabel("Labels", { exact: true }).fill("branch=main\nflags = -O2 -DX=1");
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Choose files…")]);
  await chooser.setFiles(path("examples/trace.json"));
  await sees(page, ".title", "nightly & more");
  assert.deepEqual((await api("sessions?search=nightly")).items[0].labels, { branch: "main", flags: "-O2 -DX=1" });
});

scenario("the files of one rocprofv3 run get the run's name, and Overview lists them", async (page) => {
  const names = ["4100_agent_info.csv", "4100_hip_api_trace.csv", "4100_kernel_trace.csv"];
  const contents = await Promise.all(names.map((name) => readFile(path(`tests/fixtures/rocprof/${name}`))));
  await page.goto("./");
  await drop(page, Object.fromEntries(names.map((name, at) => [name, contents[at]])));
  await sees(page, "h1", /^rocprof 4100$/);
  await openTab(page, "Overview");
  assert.deepEqual((await page.locator(".files .path").allTextContents()).sort(), names);
  const save = page.getByRole("row", { name: names[2] }).getByRole("button", { name: "Save" });
  const [file] = await Promise.all([page.waitForEvent("download"), save.click()]);
  assert.equal(file.suggestedFilename(), names[2]);
  assert.deepEqual(await readFile(await file.path()), contents[2]);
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
