// The range in view, which is kept in the URL, and the ways to move it.

import { tooltip } from "../lib/canvas.js";
import { h } from "../lib/dom.js";
import { pushParams, range, replaceParams } from "../lib/url.js";
import { ROW, covers, length, rowTop } from "./lanes.js";
import { rangeAround } from "./links.js";
import { RULER } from "./scene.js";

/** @import { Range } from "./lanes.js" */
/** @import { Choice, Scene } from "./scene.js" */

const MIN_VIEW_NS = 10;
/** Browsers refuse more than a few changes of the URL a second. */
const URL_DELAY_MS = 150;
/** Something in view is zoomed to only if that makes it this many times larger. */
const MIN_GAIN = 20;

export class Viewport {
  /** Whether the view keeps to the end of a live session. */
  follow = h("input", { type: "checkbox", checked: !range(), onchange: () => this.followEnd() });
  #isWhole = !range();
  #urlTimer = 0;
  /** What to scroll to once the canvas has its size. @type {Choice | null} */
  #toReveal = null;
  #scene;
  #redraw;

  /** @param {Scene} scene @param {() => void} redraw @param {AbortSignal} signal */
  constructor(scene, redraw, signal) {
    this.#scene = scene;
    this.#redraw = redraw;
    signal.addEventListener("abort", () => clearTimeout(this.#urlTimer));
  }

  #query() {
    const { from_ns, to_ns } = this.#scene.view;
    return this.#isWhole ? { from_ns: null, to_ns: null } : { from_ns: Math.floor(from_ns), to_ns: Math.ceil(to_ns) };
  }

  /** Writes the range to the URL now. */
  save() {
    clearTimeout(this.#urlTimer);
    replaceParams(this.#query());
  }

  /** Moves the view to a range, clamped to the session. @param {Range} wanted */
  show(wanted) {
    const whole = this.#scene.outline.extent;
    const size = Math.min(length(whole), Math.max(MIN_VIEW_NS, length(wanted)));
    const from_ns = Math.max(whole.from_ns, Math.min(wanted.from_ns, whole.to_ns - size));
    this.#scene.view = { from_ns, to_ns: from_ns + size };
    this.#isWhole = size === length(whole);
    this.follow.checked = this.#isWhole || (this.follow.checked && wanted.to_ns >= whole.to_ns - size / 100);
    tooltip(null);
    clearTimeout(this.#urlTimer);
    this.#urlTimer = setTimeout(() => this.save(), URL_DELAY_MS);
    this.#redraw();
  }

  /** Like `show`, as a step that the back button undoes. @param {Range} wanted */
  jump(wanted) {
    this.save();
    this.show(wanted);
    pushParams(this.#query());
  }

  /** @param {number} pixels */
  pan(pixels) {
    const { view, nsPerPixel } = this.#scene;
    this.show({ from_ns: view.from_ns + pixels * nsPerPixel, to_ns: view.to_ns + pixels * nsPerPixel });
  }

  /** @param {number} factor @param {number} [pivot] The time that stays in place. */
  zoom(factor, pivot = this.#focus()) {
    const { view } = this.#scene;
    const scale = Math.max(factor, MIN_VIEW_NS / length(view));
    this.show({ from_ns: pivot - (pivot - view.from_ns) * scale, to_ns: pivot + (view.to_ns - pivot) * scale });
  }

  #focus() {
    const { view, outline } = this.#scene;
    return outline.isLive && this.follow.checked ? view.to_ns : (view.from_ns + view.to_ns) / 2;
  }

  followEnd() {
    if (!this.follow.checked) return;
    const { extent } = this.#scene.outline;
    this.show(this.#isWhole ? extent : { from_ns: extent.to_ns - length(this.#scene.view), to_ns: extent.to_ns });
  }

  /** Moves to a choice, unless it is in plain sight. @param {Choice} choice */
  bring(choice) {
    const { view, lanes } = this.#scene;
    const around = rangeAround(choice);
    const own = { from_ns: choice.start_ns, to_ns: choice.start_ns + (choice.duration_ns ?? 0) };
    if (!covers(view, own) || length(view) > MIN_GAIN * length(around)) this.show(around);
    this.save();
    const { lane, row = 0 } = this.#scene.placeOf(choice) ?? {};
    if (lane?.parent !== undefined && lanes.isHidden(lane)) lanes.fold(lane.parent, false);
    if (lane && row >= lanes.rowsOf(lane)) lanes.fold(lane.id, false);
    this.reveal(choice);
  }

  /** Scrolls to the row of a choice when the canvas is next drawn. @param {Choice} choice */
  reveal(choice) {
    this.#toReveal = choice;
    this.#redraw();
  }

  /** @param {HTMLElement} scroller */
  scrollToRevealed(scroller) {
    const { lanes } = this.#scene;
    const place = this.#toReveal && this.#scene.placeOf(this.#toReveal);
    this.#toReveal = null;
    if (!place || lanes.isHidden(place.lane)) return;
    const top = rowTop(place.lane, Math.min(place.row, lanes.rowsOf(place.lane) - 1));
    const room = scroller.clientHeight - RULER;
    if (top < scroller.scrollTop || top + ROW > scroller.scrollTop + room) scroller.scrollTop = top - room / 2;
  }
}
