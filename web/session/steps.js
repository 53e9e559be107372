// Source code, stepped through with its variables.

import { fill, h, onKeys } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { filePath } from "../lib/path.js";
import { failure, isAbort } from "../lib/tasks.js";
import { integerParam, replaceParams } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { pointAt, sourceReader } from "./listing.js";

/** @typedef {(from: Step) => Query} Move The query for the step that a move reaches. */

/** @param {1 | -1} sign @param {(depth: number) => number | null} deepest @returns {Move} */
const stepper =
  (sign, deepest) =>
  ({ index, depth }) => ({
    from_index: index + sign,
    direction: sign < 0 ? "backward" : "forward",
    max_depth: deepest(depth),
  });

const MOVES = [
  {
    label: "Back over",
    key: "ArrowUp",
    help: "The line before, skipping calls (↑)",
    to: stepper(-1, (depth) => depth),
  },
  { label: "Back", key: "ArrowLeft", help: "The line before (←)", to: stepper(-1, () => null) },
  { label: "Forward", key: "ArrowRight", help: "The next line (→)", to: stepper(1, () => null) },
  { label: "Over", key: "ArrowDown", help: "The next line, skipping calls (↓)", to: stepper(1, (depth) => depth) },
  { label: "Out", key: "o", help: "The caller's next line (O)", to: stepper(1, (depth) => Math.max(0, depth - 1)) },
];

/** @param {number} line @returns {Move} */
const runTo =
  (line) =>
  ({ index, file }) => ({ from_index: index + 1, file, line });

/** @param {string[]} source @param {(where: Move) => void} move */
function stepListing(source, move) {
  if (source.length === 0) return ui.emptyNote("The capture does not hold this file's text.");
  const rows = source.map((text, index) => {
    const onclick = () => move(runTo(index + 1));
    const line = h("td", { class: "number muted clickable", title: "Run to this line", onclick }, index + 1);
    return h("tr", { "data-line": index + 1 }, line, h("td", { class: "code" }, text));
  });
  return h("table", { class: "listing" }, h("tbody", {}, rows));
}

/** A step's variables, with a mark on those that have changed. @param {Step} step @param {Step} [previous] */
function variablesOf(step, previous) {
  const before = previous?.function === step.function ? new Map(ui.pairs(previous.variables)) : null;
  const values = ui.pairs(step.variables);
  if (values.length === 0) return ui.muted("None");
  /** @type {[string, Child][]} */
  const marked = values.map(([name, value]) => [
    name,
    h(before && before.get(name) !== value ? "mark" : "span", {}, value),
  ]);
  return h("div", { class: "code" }, ui.facts(marked));
}

/** @param {(where: Move) => void} move */
function runToField(move) {
  const input = h("input", { class: "line-number", type: "number", min: 1, required: true });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    move(runTo(input.valueAsNumber));
  };
  return h("form", { onsubmit }, h("label", {}, ui.muted("Run to line"), input));
}

/**
 * Makes the keys work anywhere, also on the slider, whose own arrows mean other things.
 * @param {AbortSignal} signal @param {HTMLElement} slider @param {(where: Move) => void} move
 */
function bindKeys(signal, slider, move) {
  const keys = Object.fromEntries(MOVES.map(({ key, to }) => [key, () => move(to)]));
  onKeys(signal, keys);
  slider.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    keys[event.key]();
  });
}

/** @param {Context} context */
export async function stepsView(context) {
  const { signal } = context;
  const read = await sourceReader(context);
  const listing = h("div", { class: "scroll" });
  const [heading, place, variables, errors] = [h("div"), h("div", { class: "muted" }), h("div"), h("div")];
  const position = h("span", { class: "muted", role: "status" });
  const slider = h("input", { type: "range", min: 0, "aria-label": "Step" });
  /** @type {Step | undefined} */
  let current;

  /** @param {Query} query */
  const find = async (query) => (await context.get("steps", { ...query, limit: 1 })).items.at(0);

  /** @param {Step} step */
  function tell({ index }, remark = "") {
    position.textContent = `Step ${format.number(index + 1)} of ${format.number(Number(slider.max) + 1)}${remark}`;
  }

  /** @param {Step} step */
  async function show(step) {
    const source = await read(step.file);
    const { function: name, file } = step;
    if (current?.file !== file) fill(listing, stepListing(source, move));
    if (current?.function !== name)
      fill(heading, h("h2", {}, name), leads(context.session, { name, kind: "span" }, { signal, except: "steps" }));
    pointAt(listing, step.line);
    fill(place, filePath(format.place(step)));
    fill(variables, variablesOf(step, current));
    current = step;
    slider.value = String(step.index);
    tell(step);
    replaceParams({ step: step.index });
  }

  /** Moves are made in order, each from where the one before it ended. */
  let moves = Promise.resolve();
  /** @param {Move} where */
  function move(where) {
    const make = async () => {
      if (!current) return;
      const step = await find(where(current));
      if (step) await show(step);
      else tell(current, ": no step lies that way");
      fill(errors);
    };
    const retry = () => move(where);
    moves = moves.then(make).catch((error) => void (isAbort(error) || fill(errors, failure(error, retry))));
  }

  bindKeys(signal, slider, move);
  slider.addEventListener("change", () => {
    const from_index = slider.value;
    move(() => ({ from_index }));
  });

  const [asked, last] = await Promise.all([
    find({ from_index: integerParam("step") }),
    find({ direction: "backward" }),
  ]);
  if (!last) return ui.emptyNote("The program ran no traced line, so there are no steps.");
  slider.max = String(last.index);
  context.onChange(() => (slider.max = String(Math.max(last.index, context.session.counts.steps - 1))));
  await show(asked ?? last);
  const buttons = MOVES.map(({ label, help, to }) => ui.button(label, help, () => move(to)));
  const side = h("div", { class: "side scroll" }, heading, place, ui.section("Variables", variables));
  return [ui.toolbar(buttons, runToField(move), slider, position), errors, h("div", { class: "split" }, listing, side)];
}
