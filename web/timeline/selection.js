// What is selected: it is kept in the URL, marked on the canvas and described in the panel under it.

import { fill, h } from "../lib/dom.js";
import { loader } from "../lib/tasks.js";
import { integerParam, param, pushParams, replaceParams, urlWith } from "../lib/url.js";
import { describeSpan, describeSpanAt } from "./details.js";
import { describeInterval } from "./interval-details.js";
import { selectionQuery } from "./links.js";
import { describeSamples } from "./sample-details.js";
import { findSpan } from "./spans.js";

/** @import { Arrow, Choice } from "./scene.js" */
/** @import { Found } from "./spans.js" */
/** @import { Timeline } from "./view.js" */

/** A choice, or a point whose innermost span is wanted. @typedef {Choice | FlowEnd} Wish */

/**
 * @typedef {object} Description
 * @property {Child} content
 * @property {Choice} [choice] What the wish turned out to be, in full.
 * @property {Found} [found]
 * @property {Arrow[]} [arrows]
 */

/** What a description is made with. @typedef {Timeline & {linkTo: Selection["linkTo"]}} Describer */

/** @param {Wish | null} wish */
function queryOf(wish) {
  if (!wish || "start_ns" in wish) return selectionQuery(wish);
  return { ...selectionQuery(null), track: wish.track, at_ns: wish.time_ns, span_id: wish.span_id };
}

/** @returns {Wish | null} */
export function wishInUrl() {
  const [track, kind, name, span_id] = ["track", "kind", "span", "span_id"].map((key) => param(key) || null);
  const [start_ns, duration_ns, depth, nth, at_ns] = ["start_ns", "duration_ns", "depth", "nth", "at_ns"].map(
    integerParam,
  );
  if (track && at_ns !== null) return { track, time_ns: at_ns, span_id };
  if (start_ns === null || !(track || kind)) return null;
  return { kind: kind ?? undefined, track, start_ns, duration_ns, name, depth, nth: nth ?? 0 };
}

/** @param {Describer} describer @param {Wish} wish @returns {Promise<Description>} */
function describe(describer, wish) {
  if (!("start_ns" in wish)) return describeSpanAt(describer, wish);
  if (wish.kind === "samples") return describeSamples(describer, wish);
  return wish.kind ? describeInterval(describer, wish) : describeSpan(describer, wish);
}

export class Selection {
  element = h("div", { class: "selection" });
  /** The chosen span, once the server has described it. @type {Found | undefined} */
  found;
  /** Each is called when the choice changes. @type {(() => void)[]} */
  listeners = [];
  /** @type {{wish: Wish, reload?: () => unknown} | null} */
  #current = null;
  #timeline;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.#timeline = timeline;
  }

  /** @param {Wish | null} wish @param {{bring?: boolean}} options `bring` moves the view to it. */
  choose(wish, { bring = false } = {}) {
    const { scene, viewport, source } = this.#timeline;
    const current = (this.#current = wish && { wish });
    this.#show(wish, {});
    if (!current) return fill(this.element);
    if (scene.choice) viewport[bring ? "bring" : "reveal"](scene.choice);
    let isPlaced = scene.choice !== null;
    const { element, reload } = loader("details", async () => {
      const description = await describe({ ...this.#timeline, linkTo: this.linkTo.bind(this) }, current.wish);
      if (current !== this.#current || source.signal.aborted) return null;
      current.wish = description.choice ?? current.wish;
      this.#show(current.wish, description);
      if (!isPlaced && scene.choice) viewport.bring(scene.choice);
      isPlaced = true;
      return description.content;
    });
    Object.assign(current, { reload });
    const close = h("button", { "aria-label": "Close", title: "Close (Esc)", onclick: () => this.choose(null) }, "×");
    fill(this.element, element, close);
  }

  /** @param {Wish | null} wish @param {Omit<Description, "content">} description */
  #show(wish, { found, arrows = [] }) {
    const { scene, redraw } = this.#timeline;
    Object.assign(scene, { choice: wish && "start_ns" in wish ? wish : null, arrows });
    this.found = found;
    replaceParams(queryOf(wish));
    for (const listener of this.listeners) listener();
    redraw();
  }

  /** Chooses something and moves the view to it, as a step that the back button undoes. @param {Wish} wish */
  goTo(wish) {
    this.#timeline.viewport.save();
    pushParams(queryOf(wish));
    this.choose(wish, { bring: true });
  }

  /** A link that selects something without loading the timeline again. @param {Wish} wish @param {Child[]} children */
  linkTo(wish, ...children) {
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
      event.preventDefault();
      event.stopPropagation();
      this.goTo(wish);
    };
    return h("a", { href: urlWith({ ...queryOf(wish), from_ns: null, to_ns: null }), onclick }, children);
  }

  /** The chosen span as the server has it now. */
  async findAgain() {
    const { source, scene } = this.#timeline;
    return scene.choice && !scene.choice.kind ? findSpan(source, scene.outline, scene.choice) : undefined;
  }

  /** Describes the choice again if it may have changed, as an open one does and as a span does when it gets its depth. */
  refresh() {
    const { choice, outline } = this.#timeline.scene;
    if (!choice || choice.duration_ns === null || !outline.isLive) return this.#current?.reload?.();
  }
}
