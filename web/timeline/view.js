// The timeline: its canvas, controls and panels, over any source.

import { surface } from "../lib/canvas.js";
import { fill, h } from "../lib/dom.js";
import { SPAN_METRICS } from "../lib/metrics.js";
import { MAX_PAGE } from "../lib/paging.js";
import { coalesce, failure } from "../lib/tasks.js";
import { go, param, range, urlWith } from "../lib/url.js";
import { button, emptyNote, hint, picker, spacer, toolbar } from "../lib/widgets.js";
import { drawTimeline } from "./draw.js";
import { ZOOM_STEP, handleKeys } from "./keys.js";
import { Lanes } from "./lanes.js";
import { openSpans } from "./open-spans.js";
import { handlePointer } from "./pointer.js";
import { RULER, Scene } from "./scene.js";
import { timelineSearch } from "./search.js";
import { Selection, wishInUrl } from "./selection.js";
import { sessionSource } from "./session-source.js";
import { Viewport } from "./viewport.js";

/** @import { Outline, Source } from "./source.js" */

/**
 * What the parts of a timeline share.
 * @typedef {object} Timeline
 * @property {Source} source
 * @property {Scene} scene
 * @property {Viewport} viewport
 * @property {() => void} redraw
 * @property {(error: unknown) => void} report
 */

const HELP = "W S or Ctrl+wheel zoom · A D or drag pan · H J K L select · drag the ruler for a range";

/** @param {Source} source @param {Outline} outline Its first. @param {Child} [controls] More for the toolbar. */
export function timelineOf(source, outline, controls) {
  const { element, canvas, redraw, setHeight } = surface(source.signal, "Timeline", draw);
  const errors = h("div");
  const empty = emptyNote("There is nothing to draw yet: no event has a time on this clock.");
  const report = (/** @type {unknown} */ error) => fill(errors, failure(error, refresh));
  const lanes = new Lanes(source, redraw, report);
  const scene = new Scene(lanes, outline, range() ?? outline.extent);
  const viewport = new Viewport(scene, redraw, source.signal);
  const timeline = { source, scene, viewport, redraw, report };
  const selection = new Selection(timeline);
  const search = timelineSearch(timeline, selection);
  const open = openSpans(timeline, selection);
  const follow = h("label", {}, viewport.follow, "Follow");

  /** @param {import("../lib/canvas.js").Paint} paint */
  function draw(paint) {
    scene.resize(paint.width);
    setHeight(RULER + lanes.height);
    viewport.scrollToRevealed(element);
    const top = (scene.scrollTop = element.scrollTop);
    element.ariaBusy = String(lanes.want(scene.view, paint.width - scene.gutter, top, top + paint.height));
    drawTimeline(paint, scene);
  }

  /** @param {Outline} latest */
  function update(latest) {
    scene.outline = latest;
    lanes.update(latest);
    follow.hidden = !latest.isLive;
    empty.hidden = latest.lanes.length > 0;
  }

  const refresh = coalesce(async () => {
    update(await source.outline());
    fill(errors);
    viewport.followEnd();
    await Promise.all([selection.refresh(), open.refresh(), search.refresh()]);
  }, report);

  const showAll = () => viewport.jump(scene.outline.extent);
  handlePointer(canvas, element, timeline, selection);
  handleKeys(timeline, selection, { 0: showAll, o: open.flip });
  update(outline);
  source.onChange(refresh);

  const wish = wishInUrl();
  if (wish) selection.choose(wish);
  else if (param("q")) search.goToFirst();
  else if (param("track")) viewport.reveal({ track: param("track"), start_ns: 0, duration_ns: null });

  const zooms = h(
    "span",
    { class: "finder" },
    button("+", "Zoom in (W)", () => viewport.zoom(1 / ZOOM_STEP)),
    button("−", "Zoom out (S)", () => viewport.zoom(ZOOM_STEP)),
    button("Show all", "Show the whole session (0)", showAll),
  );
  return [
    toolbar(search.element, zooms, open.toggle, follow, controls, search.status, spacer(), hint(HELP)),
    errors,
    empty,
    h("div", { class: "split timeline" }, element, open.element),
    selection.element,
  ];
}

/** A choice of what the lanes of samples show, if there is any. @param {Context} context @param {Outline} outline */
async function samplePicker({ get, session }, { lanes }) {
  const shown = lanes.find((lane) => lane.kind === "samples")?.metric;
  if (!shown) return null;
  const { items } = await get("metrics", { limit: MAX_PAGE });
  const hasSpans = session.counts.spans + session.counts.open_spans > 0;
  const names = items
    .map(({ name }) => name)
    .filter((name) => name === shown || !(hasSpans && SPAN_METRICS.includes(name)));
  /** @type {[string, string][]} */
  const options = names.map((name) => [name, name]);
  return names.length > 1 && picker("Samples", options, shown, (metric) => go(urlWith({ metric })));
}

/** The timeline of one session. @param {Context} context */
export async function timelineView(context) {
  const source = sessionSource(context);
  const outline = await source.outline();
  return timelineOf(source, outline, await samplePicker(context, outline));
}
