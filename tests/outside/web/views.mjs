// Each view of one session.

import assert from "node:assert/strict";
import { openTab, param, scenario, sees, settled, tabsOf } from "./lib/browser.mjs";
import { record, span, upload } from "./lib/server.mjs";

const TRACY = String(process.env.TRACY_SESSION);
const MARKUP = "<img src=x onerror=alert(1)>";

scenario("an empty or partial session says what happened, with the program's output", async (page) => {
  const metadata = { command: ["./bench", "--fast"], output_head: "cannot open the device" };
  await page.goto(await record({ name: "nothing" }, { metadata }, { exit_status: 2 }));
  await sees(page, ".lead", "Nothing was captured", "exited with status 2");
  await sees(page, "section", "Output", "cannot open the device");
  assert.deepEqual(await tabsOf(page), ["Overview"]);

  await page.goto(await record({ name: "torn" }, { spans: [span("a", 0, 5)], metadata }, { batches: 3 }));
  await sees(page, ".notice", "Part of this capture is missing");
  await page.getByText("Details and output").click();
  await sees(page, ".prose", "batches_missing", "cannot open the device", "./bench --fast");
});

scenario("an empty run says each thing once, and its output is whole and free of terminal codes", async (page) => {
  const message = "nothing was captured: no Tracy client was reached; the program exited with status 2";
  const output_head = "\x1b[1;31mfail\x1b[0m\n[ok] \x1b]8;;file:///a\x1b\\li";
  const metadata = { output_head, output_tail: "ne", output_bytes: 40_000 };
  const ending = { exit_status: 2, diagnostics: [{ severity: "error", code: "nothing_captured", message }] };
  await page.goto(await record({ name: "quiet" }, { metadata }, ending));
  assert.equal(await page.locator(".lead").textContent(), `N${message.slice(1)}.`);
  assert.equal(await page.locator("pre").textContent(), "fail\n[ok] line");
});

scenario("a Tracy capture offers the views that it has data for", async (page) => {
  await page.goto(TRACY);
  await settled(page);
  const tabs = await tabsOf(page);
  for (const tab of ["Timeline", "Flame graph", "Statistics", "Frames", "Memory", "Locks", "Messages"]) {
    assert.ok(tabs.includes(tab), tab);
  }
  assert.ok(!tabs.includes("Steps") && !tabs.includes("Kernels"));
  await page.getByRole("searchbox").fill("gpu_kernel");
  await page.keyboard.press("Enter");
  await sees(page, ".details", "gpu_kernel", "600 ns", "fake-gpu");

  await openTab(page, "Memory");
  await sees(page, "section", "Pool default", "316 KiB", "34.4 KiB in 10 blocks");
  await openTab(page, "Frames");
  await page.getByRole("button", { name: "Only" }).click();
  await sees(page, "section", "physics", /Frames10/);
  await openTab(page, "Locks");
  await page.locator("tr", { hasText: "shared-counter" }).filter({ hasText: "121" }).click();
  await sees(page, ".side section", "Longest waits", "worker-");
  await openTab(page, "Messages");
  await page.getByRole("searchbox").fill("done");
  await settled(page);
  assert.equal(await page.locator("tbody tr").count(), 3);
});

scenario("statistics sort, a row opens its calls, and a call opens on the timeline", async (page) => {
  await page.goto(`${TRACY}?view=stats`);
  await page.getByRole("button", { name: "Count" }).click();
  await sees(page, "tbody tr:first-child", "inner", "600");
  await page.locator("tr", { hasText: "outer" }).press("Enter");
  await page.getByRole("group", { name: "Histogram" }).waitFor();
  await page.locator(".side tbody a").first().click();
  await sees(page, ".details", "outer", /item \d+/, "features.cpp");
  await page.goBack();
  await sees(page, ".side h2", "outer");
  await sees(page, "tbody tr:first-child", "inner");
});

scenario("a flame graph zooms, searches and changes its metric", async (page) => {
  await page.goto(await upload("tests/fixtures/pprof/go-cpu.pb.gz"));
  await sees(page, ".status", "all", "100.0%", /Total [\d.]+ m?s/);
  assert.deepEqual(await tabsOf(page), ["Flame graph", "Functions", "Source", "Overview"]);
  await page.getByRole("img", { name: "Flame graph" }).click({ position: { x: 600, y: 28 } });
  await sees(page, ".status", "runtime.main");
  assert.ok(await param(page, "zoom"));
  await page.keyboard.press("ArrowDown");
  await sees(page, ".status", "main.main");
  await page.keyboard.press("/");
  await page.keyboard.type("no such function");
  await sees(page, ".status", "0.0% matches");
  await page.getByLabel("Metric").selectOption("samples");
  await sees(page, ".status", /Total \d+ \(/);
  await openTab(page, "Functions");
  await page.getByTitle("main.main", { exact: true }).click();
  await page.getByRole("link", { name: "Callers" }).click();
  await sees(page, "button", "Callers of main.main");
  await openTab(page, "Source");
  await sees(page, ".listing", "does not hold", "main.");
});

scenario("a view that is empty says why", async (page) => {
  const session = await record(
    { name: "sparse" },
    { spans: [span("a", 0, 5)], messages: [{ text: "hi", time_ns: 1 }] },
  );
  const notes = {
    "view=stats&from_ns=50&to_ns=60": "starts in this range of time",
    "view=stats&q=zz": "No name contains “zz”",
    "view=flame&focus=zz": "No stack with zz has a cost in time",
    "view=messages&q=zz": "No message contains “zz”",
    "view=source": "No line of source has a cost",
    "view=kernels": "nothing for Kernels",
  };
  for (const [query, text] of Object.entries(notes)) {
    await page.goto(`${session}?${query}`);
    await sees(page, ".nothing", text);
  }
});

scenario("a tab leads back to where its view was left", async (page) => {
  await page.goto(`${TRACY}?view=stats`);
  await page.getByRole("searchbox").fill("er");
  await page.getByRole("button", { name: "Count" }).click();
  await page.getByTitle("outer", { exact: true }).click();
  await openTab(page, "Locks");
  assert.equal(await page.getByRole("searchbox").inputValue(), "");
  await openTab(page, "Statistics");
  assert.equal(await page.getByRole("searchbox").inputValue(), "er");
  await sees(page, "tbody tr:first-child", "inner");
  await sees(page, ".side h2", "outer");
});

scenario("the title counts the samples that were taken, and not their stacks", async (page) => {
  const samples = [7, 5].map((value) => ({ stack: [`f${value}`], value }));
  await page.goto(await record({ name: "sampled" }, { samples }));
  await sees(page, ".title", "12 samples");
});

scenario("the title of a pinned session has a pin", async (page) => {
  const session = await record({ name: "kept" }, { spans: [span("a", 0, 5)] });
  await page.request.patch(`api/v1/${session}`, { data: { pinned: true } });
  await page.goto(session);
  await page.locator(".title").getByRole("img", { name: "Pinned" }).waitFor();
});

scenario("markup in a name is shown as text in every view", async (page) => {
  const batch = {
    spans: [{ name: MARKUP, track: MARKUP, start_ns: 0, duration_ns: 1000, attributes: { [MARKUP]: MARKUP } }],
    messages: [{ text: MARKUP, time_ns: 0 }],
    samples: [{ stack: [MARKUP] }],
    steps: [{ index: 0, function: MARKUP, file: MARKUP, line: 1, variables: { x: MARKUP } }],
    sources: [{ file: MARKUP, text: MARKUP }],
    diagnostics: [{ code: "odd", message: MARKUP }],
  };
  const session = await record({ name: MARKUP, labels: { tag: MARKUP } }, batch);
  const [id, name] = [session.split("/")[1], encodeURIComponent(MARKUP)];
  const places = {
    [`${session}?view=timeline&track=${name}&start_ns=0`]: ".details h2",
    [`${session}?view=stats&name=${name}`]: "td.name",
    [`${session}?view=functions`]: "td.name",
    [`${session}?view=steps`]: ".listing .code",
    [`${session}?view=messages`]: "td.wrap",
    [`${session}?view=overview`]: "td.wrap",
    [`${session}?view=flame&zoom=1`]: ".status",
    [`compare?base=${id}&head=${id}`]: "td.name",
    [`trend?name=${name}&group_by=tag`]: "h2",
    ["./"]: ".label",
  };
  for (const [url, selector] of Object.entries(places)) {
    await page.goto(url);
    await sees(page, selector, MARKUP);
    await settled(page);
    assert.equal(await page.locator("main img").count(), 0, url);
  }
});
