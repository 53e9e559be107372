// A flame graph, root at the top, with zoom, search and keys. The URL's `zoom` is the index of the widest node.

import { label, surface, tooltip } from "./canvas.js";
import { fill, h, onKeys } from "./dom.js";
import * as format from "./format.js";
import { filePath } from "./path.js";
import { integerParam, param, pushParams, replaceParams } from "./url.js";
import { searchTest } from "./widgets.js";

const ROW = 19;
export const MAX_NODES = 10000;
export const FLAME_HELP = "Click chooses and zooms in · Esc zooms out · arrows move, F zooms";

/** @param {{estimated: boolean}} answer */
export const estimateNote = ({ estimated }) =>
  estimated && h("div", { class: "status" }, "Stacks are estimated from callers. The tables have measured figures.");

/** @typedef {FlameNode & {color: () => string, lines: () => string[]}} Box */

/** @param {Box} box */
const describe = ({ name, file, lines }) => [name, ...(file ? [file] : []), ...lines()];

/**
 * @param {AbortSignal} signal
 * @param {(box: Box | null) => void} [onChoose] Called when the cursor moves to another function, or to a box that is none.
 */
export function flameGraph(signal, onChoose) {
  /** The nodes in depth-first order. @type {Box[]} */
  let boxes = [];
  /** Each box's left edge, in the units of its width. @type {number[]} */
  let lefts = [];
  let zoom = 0;
  let cursor = 0;
  /** The function that `onChoose` last heard of. */
  let announced = "";
  const status = h("div", { class: "status chosen-box", role: "status" });
  const { element, canvas, redraw, setHeight } = surface(signal, "Flame graph", draw);

  /** @param {number} index @param {number} width */
  function extent(index, width) {
    const scale = width / (boxes[zoom].width || 1);
    const left = (lefts[index] - lefts[zoom]) * scale;
    return [Math.max(0, left), Math.min(width, left + boxes[index].width * scale)];
  }

  /** @param {import("./canvas.js").Paint} paint @param {number} scrollTop */
  function draw({ pen, width, height, text }, scrollTop) {
    const matches = searchTest();
    boxes.forEach((box, index) => {
      const [left, right] = extent(index, width);
      const top = box.depth * ROW - scrollTop;
      if (right - left < 0.25 || top < -ROW || top > height) return;
      pen.globalAlpha = !matches(box.name) ? 0.25 : box.depth < boxes[zoom].depth ? 0.55 : 1;
      pen.fillStyle = box.color();
      pen.fillRect(left, top, Math.max(0.5, right - left - 1), ROW - 1);
      pen.globalAlpha = Math.min(1, pen.globalAlpha * 2);
      pen.fillStyle = pen.strokeStyle = text;
      label(pen, box.name, left + 4, top + ROW / 2, right - left - 8);
      if (index === cursor && index > 0) pen.strokeRect(left + 0.5, top + 0.5, right - left - 2, ROW - 2);
    });
  }

  /** The share of the whole that the search finds. A match inside another counts once. */
  function matchedShare() {
    const matches = searchTest();
    let width = 0;
    let insideDepth = Infinity;
    for (const box of boxes.slice(1)) {
      if (box.depth > insideDepth) continue;
      insideDepth = matches(box.name) ? box.depth : Infinity;
      if (insideDepth < Infinity) width += box.width;
    }
    return width / boxes[0].width;
  }

  function refresh() {
    if (boxes.length === 0) return;
    const found = param("q") && h("span", {}, `${format.percent(matchedShare())} matches`);
    const box = boxes[cursor];
    const figures = h("span", {}, box.lines().join(" · "));
    fill(status, found || null, h("strong", { title: box.name }, box.name), figures, filePath(box.file));
    const isFunction = box.parent !== null && !box.folded;
    const identity = isFunction ? JSON.stringify([box.name, box.file]) : "";
    if (identity !== announced) onChoose?.(isFunction ? box : null);
    announced = identity;
    redraw();
  }

  /** @param {number} index */
  function zoomTo(index) {
    zoom = cursor = index;
    pushParams({ zoom: index || null });
    refresh();
  }

  /** @param {number} index */
  function moveTo(index) {
    if (!boxes[index]) return;
    const [left, right] = extent(index, element.clientWidth);
    if (right <= left) zoomTo(0);
    cursor = index;
    const top = boxes[index].depth * ROW;
    element.scrollTop = Math.min(top, Math.max(element.scrollTop, top + ROW - element.clientHeight));
    refresh();
  }

  /** @param {MouseEvent} event */
  function indexAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + element.scrollTop) / ROW);
    const width = element.clientWidth;
    return boxes.findIndex((box, index) => {
      const [left, right] = extent(index, width);
      return box.depth === depth && left <= offsetX && offsetX < right;
    });
  }

  canvas.addEventListener("pointermove", (event) => {
    const box = boxes[indexAt(event)];
    canvas.style.cursor = box ? "pointer" : "";
    tooltip(event, box && describe(box));
  });
  canvas.addEventListener("click", (event) => indexAt(event) >= 0 && zoomTo(indexAt(event)));
  const isLevel = (/** @type {Box} */ box) => box.depth === boxes[cursor].depth;
  onKeys(signal, {
    ArrowUp: () => moveTo(boxes[cursor]?.parent ?? 0),
    ArrowDown: () => moveTo(boxes[cursor + 1]?.parent === cursor ? cursor + 1 : cursor),
    ArrowLeft: () => moveTo(boxes.findLastIndex((box, index) => index < cursor && isLevel(box))),
    ArrowRight: () => moveTo(boxes.findIndex((box, index) => index > cursor && isLevel(box))),
    f: () => zoomTo(cursor),
    Escape: () => zoomTo(0),
  });

  /**
   * The index of a box in a newer graph. If the box is gone, this is the index of its nearest caller that remains.
   * @param {number} index @param {Box[]} newer
   */
  function follow(index, newer) {
    const path = [];
    for (let box = boxes[index]; box.parent !== null; box = boxes[box.parent]) path.unshift(box);
    let found = 0;
    for (const { name, file } of path) {
      const child = newer.findIndex((box) => box.parent === found && box.name === name && box.file === file);
      if (child < 0) break;
      found = child;
    }
    return found;
  }

  /** @param {Box[]} newer */
  function show(newer) {
    const asked = integerParam("zoom") ?? 0;
    zoom = boxes.length > 0 ? follow(zoom, newer) : newer[asked] ? asked : 0;
    cursor = boxes.length > 0 ? follow(cursor, newer) : zoom;
    if (zoom !== asked) replaceParams({ zoom: zoom || null });
    boxes = newer;
    const free = boxes.map(() => 0);
    lefts = boxes.map(({ parent, width }, index) => {
      if (parent === null) return 0;
      free[index] = free[parent];
      free[parent] += width;
      return free[index];
    });
    setHeight(ROW * (1 + boxes.reduce((deepest, box) => Math.max(deepest, box.depth), 0)));
    refresh();
  }

  return { parts: [element, status], show, refresh };
}
