// The views of source code: its costs and its steps.

import assert from "node:assert/strict";
import { param, scenario, sees, settled } from "./lib/browser.mjs";
import { record, upload } from "./lib/server.mjs";

/** A file of 400 lines that run in turn. Those from 201 to 205 are in a call. */
function longProgram() {
  const lines = Array.from({ length: 400 }, (_, index) => index + 1);
  const steps = lines.map((line) => {
    const isCalled = line > 200 && line <= 205;
    return { index: line - 1, function: isCalled ? "inner" : "outer", file: "long.py", line, depth: Number(isCalled) };
  });
  const text = lines.map((line) => `statement ${line}`).join("\n");
  return record({ name: "long" }, { steps, sources: [{ file: "long.py", text }] });
}

scenario("a Scalene profile opens on its source, whose lines show their cost", async (page) => {
  await page.goto(await upload("tests/fixtures/scalene/memory.json.gz"));
  await page.locator(".listing [aria-current] .meter").first().waitFor();
  await sees(page, ".listing .code", "def ");
  await page.locator(".side tbody tr").nth(1).click();
  await page.locator(`.listing [aria-current][data-line="${await param(page, "line")}"]`).waitFor();
});

scenario("steps go forwards and backwards with their variables", async (page) => {
  const session = await upload("tests/fixtures/pycrunch-trace/short.pycrunch-trace");
  /** @type {{items: {line: number, variables: object}[]}} */
  const { items } = await (await page.request.get(`api/v1/${session}/steps`)).json();
  const index = items.findIndex(({ variables }, index) => index > 0 && Object.keys(variables).length > 0);
  await page.goto(`${session}?step=${index - 1}`);
  await sees(page, "[role=status]", `Step ${index} of`);
  for (const key of ["ArrowRight", "ArrowRight", "ArrowRight"]) await page.keyboard.press(key);
  await sees(page, "[role=status]", `Step ${index + 3} of`);
  await page.keyboard.press("ArrowLeft");
  await page.getByRole("button", { name: "Back", exact: true }).click();
  await sees(page, "[role=status]", `Step ${index + 1} of`);
  assert.equal(await page.locator(".listing [aria-current]").getAttribute("data-line"), String(items[index].line));
  assert.deepEqual(await page.locator(".side dt").allTextContents(), Object.keys(items[index].variables));
});

scenario("the source of a trace of steps names the metric that it shows", async (page) => {
  await page.goto(`${await upload("tests/fixtures/pycrunch-trace/short.pycrunch-trace")}?view=source`);
  await sees(page, ".listing [aria-current] .meter", /^\d+$/);
  assert.equal(await page.getByLabel("Metric").inputValue(), "steps");
  await page.getByLabel("Metric").selectOption("time");
  await sees(page, ".listing [aria-current] .meter", /\d [nµm]?s$/);
});

scenario("a URL with a file and a line goes to that line", async (page) => {
  await page.goto(`${await longProgram()}?view=source&file=long.py&line=203`);
  await sees(page, ".box-leads", "inner", "Steps");
  await settled(page);
  const box = await page.locator(".listing [aria-current]", { hasText: "statement 203" }).boundingBox();
  assert.ok(box && box.y > 150 && box.y < 750, JSON.stringify(box));
  await page.locator('[data-line="206"]').press("Enter");
  await sees(page, ".box-leads", "outer");
  assert.equal(await param(page, "line"), "206");
});

scenario("the keys do the same after a click on the slider, and the step survives a change of tab", async (page) => {
  await page.goto(await longProgram());
  await page.getByRole("slider").click();
  await sees(page, "[role=status]", /Step (19|20)\d of/);
  await page.getByRole("slider").fill("199");
  await sees(page, "[role=status]", "Step 200 of");
  const steps = { ArrowDown: 206, ArrowUp: 200, ArrowRight: 201, o: 206, ArrowLeft: 205 };
  for (const [key, step] of Object.entries(steps)) {
    await page.getByRole("slider").press(key);
    await sees(page, "[role=status]", `Step ${step} of`);
  }
  await page.getByLabel("Views").getByText("Source").click();
  await sees(page, ".side", "Costliest lines");
  await page.getByLabel("Views").getByText("Steps").click();
  await sees(page, "[role=status]", "Step 205 of");
  await page.getByLabel("Run to line").fill("390");
  await page.keyboard.press("Enter");
  await sees(page, ".listing [aria-current]", "statement 390");
});
