// Source code: with the cost of each line, and stepped through with its variables.

import { fill, h, onKeys } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { failure, isAbort, liveLoader } from "../lib/tasks.js";
import { go, integerParam, param, pushParams, replaceParams, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";

/** Makes a function that returns a file's lines, or none if the session lacks it. @param {Context} context */
async function sourceReader({ get }) {
  const { items } = await get("sources", { limit: 10000 });
  /** @type {Map<string, string[]>} */
  const read = new Map();
  return async (/** @type {string} */ file) => {
    if (!read.has(file) && items.some((held) => held.file === file)) {
      const { text } = await get("source", { file });
      read.set(file, text.replace(/\n$/, "").split("\n"));
    }
    return read.get(file) ?? [];
  };
}

/**
 * Marks a line of a listing and scrolls to it.
 * @param {Element} listing @param {number} line
 */
function pointAt(listing, line) {
  listing.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const row = listing.querySelector(`[data-line="${line}"]`);
  row?.setAttribute("aria-current", "true");
  requestAnimationFrame(() => row?.scrollIntoView({ block: "nearest" }));
}

/** @param {SessionAnswer<"lines">} profile @param {string[]} source */
function costListing({ items, unit, width }, source) {
  const costs = Map.groupBy(items, ({ line }) => line);
  const numbers = new Set([...source.map((_, index) => index + 1), ...costs.keys()]);
  const cell = (/** @type {number} */ value) =>
    h("td", { class: "number" }, value !== 0 && ui.meter(format.quantity(value, unit), value / width));
  const rows = [...numbers]
    .sort((a, b) => a - b)
    .map((line) => {
      // Functions may share a line, as a lambda does with its caller. The outer one's total includes the other's.
      const here = costs.get(line) ?? [];
      const notes = here.flatMap(({ attributes }) => ui.pairs(attributes)).map(([name, value]) => `${name}: ${value}`);
      return h(
        "tr",
        { "data-line": line, title: notes.join("\n") },
        cell(here.reduce((sum, cost) => sum + cost.self, 0)),
        cell(here.reduce((most, cost) => Math.max(most, cost.total), 0)),
        h("td", { class: "number muted" }, line),
        h("td", { class: "code" }, source[line - 1] ?? ui.muted(here.map((cost) => cost.function).join(", "))),
      );
    });
  const titles = ["Self", "Total", "Line"].map((title) => h("th", { class: "number" }, title));
  const last = h("th", {}, source.length > 0 ? "Source" : "Function (the capture does not hold this file's text)");
  return h("table", { class: "listing" }, h("thead", {}, h("tr", {}, titles, last)), h("tbody", {}, rows));
}

/** @param {Context} context */
export async function sourceView(context) {
  const metric = param("metric");
  const [costliest, read, metrics] = await Promise.all([
    context.get("lines", { metric, limit: 2000 }),
    sourceReader(context),
    ui.metricPicker(context, (metric) => go(urlWith({ metric }))),
  ]);
  const first = costliest.items.at(0);
  if (!first) return [ui.toolbar(metrics), ui.emptyNote("No line has a cost in this metric.")];
  const file = () => param("file") || first.file;
  const line = () => integerParam("line") ?? costliest.items.find((item) => item.file === file())?.line ?? 1;

  const path = h("code");
  const listing = liveLoader(context, "scroll", async () => {
    const [profile, source] = await Promise.all([
      context.get("lines", { metric, file: file(), limit: 10000 }),
      read(file()),
    ]);
    const element = costListing(profile, source);
    path.textContent = file();
    pointAt(element, line());
    return element;
  });
  const hottest = table(
    costliest.items,
    [
      {
        title: "Costliest lines",
        kind: "name",
        value: format.place,
        show: (row) => [`${row.file.split(/[/\\]/).at(-1)}:${row.line} `, ui.muted(row.function)],
      },
      {
        title: "Self",
        value: (row) => row.self,
        show: (row) => ui.meter(format.quantity(row.self, costliest.unit), row.self / costliest.width),
      },
    ],
    {
      isOpen: (row) => row.file === file() && row.line === line(),
      onOpen(row) {
        pushParams({ file: row.file, line: row.line });
        void listing.reload();
      },
    },
  );
  return [
    ui.toolbar(metrics, path),
    h("div", { class: "split" }, listing.element, h("div", { class: "side flush scroll" }, hottest)),
  ];
}

/** @param {Context} context */
export async function stepsView(context) {
  const read = await sourceReader(context);
  const listing = h("div", { class: "scroll" });
  const variables = h("div", { class: "side scroll" });
  const errors = h("div");
  const position = h("span", { class: "muted", role: "status" });
  const slider = h("input", { type: "range", min: 0, "aria-label": "Step" });
  /** @type {Step | undefined} */
  let current;

  /** @param {Query} query */
  const find = async (query) => (await context.get("steps", { ...query, limit: 1 })).items.at(0);

  /** @param {Step} step */
  async function show(step) {
    const previous = current;
    const source = await read(step.file);
    current = step;
    if (previous?.file !== step.file) {
      const rows = source.map((text, index) => {
        const onclick = () => move(({ index: at }) => ({ from_index: at + 1, file: step.file, line: index + 1 }));
        const line = h("td", { class: "number muted clickable", title: "Run to this line", onclick }, index + 1);
        return h("tr", { "data-line": index + 1 }, line, h("td", { class: "code" }, text));
      });
      const missing = ui.emptyNote("The capture does not hold this file's text.");
      fill(listing, rows.length > 0 ? h("table", { class: "listing" }, h("tbody", {}, rows)) : missing);
    }
    pointAt(listing, step.line);
    const before = previous?.function === step.function ? Object.fromEntries(ui.pairs(previous.variables)) : null;
    const values = ui.facts(
      ui
        .pairs(step.variables)
        .map(([name, value]) => [name, h(before && before[name] !== value ? "mark" : "span", {}, value)]),
    );
    fill(
      variables,
      h("h2", {}, step.function),
      ui.muted(format.place(step)),
      ui.section("Variables", values.hasChildNodes() ? h("div", { class: "code" }, values) : ui.muted("None")),
    );
    slider.value = String(step.index);
    position.textContent = `Step ${format.number(step.index + 1)} of ${format.number(Number(slider.max) + 1)}`;
    replaceParams({ step: step.index });
  }

  /** Moves are made in order, each from where the one before it ended. */
  let moves = Promise.resolve();
  /** @param {(from: Step) => Query} where */
  function move(where) {
    moves = moves
      .then(async () => {
        const step = current && (await find(where(current)));
        if (step) await show(step);
        fill(errors);
      })
      .catch(
        (error) =>
          void (
            isAbort(error) ||
            fill(
              errors,
              failure(error, () => move(where)),
            )
          ),
      );
  }

  /** @param {1 | -1} sign @param {(depth: number) => number | null} deepest */
  const stepper = (sign, deepest) => () =>
    move(({ index, depth }) => ({
      from_index: index + sign,
      direction: sign < 0 ? "backward" : "forward",
      max_depth: deepest(depth),
    }));
  const back = stepper(-1, () => null);
  const forward = stepper(1, () => null);
  const backOver = stepper(-1, (depth) => depth);
  const over = stepper(1, (depth) => depth);
  const out = stepper(1, (depth) => Math.max(0, depth - 1));
  onKeys(context.signal, { ArrowLeft: back, ArrowRight: forward, ArrowUp: backOver, ArrowDown: over, o: out });
  slider.addEventListener("change", () => {
    const from_index = slider.value;
    move(() => ({ from_index }));
  });

  const [asked, last] = await Promise.all([
    find({ from_index: integerParam("step") }),
    find({ direction: "backward" }),
  ]);
  if (!last) return ui.emptyNote("There are no steps.");
  slider.max = String(last.index);
  context.onChange(() => (slider.max = String(Math.max(last.index, context.session.counts.steps - 1))));
  await show(asked ?? last);
  const controls = [
    ui.button("Back over", "The line before, skipping calls (↑)", backOver),
    ui.button("Back", "The line before (←)", back),
    ui.button("Forward", "The next line (→)", forward),
    ui.button("Over", "The next line, skipping calls (↓)", over),
    ui.button("Out", "The caller's next line (O)", out),
  ];
  return [ui.toolbar(controls, slider, position), errors, h("div", { class: "split" }, listing, variables)];
}
