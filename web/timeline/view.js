// The timeline: its controls, and the range and the chosen span that it keeps in the URL.

import { surface, tooltip } from "../lib/canvas.js";
import { fill, h, onKeys } from "../lib/dom.js";
import { coalesce, failure, loader } from "../lib/tasks.js";
import { integerParam, param, pushParams, range, replaceParams } from "../lib/url.js";
import { button, hint, searchBox, spacer, toolbar } from "../lib/widgets.js";
import { findSpan, spanDetails } from "./details.js";
import { drawTimeline } from "./draw.js";
import { Lanes, fullRange, length } from "./lanes.js";
import { handlePointer } from "./pointer.js";
import { RULER, Scene } from "./scene.js";

/** @import { Range } from "./lanes.js" */
/** @import { Choice } from "./scene.js" */

const MIN_VIEW_NS = 10;
/** Browsers refuse more than a few changes of the URL a second. */
const URL_DELAY_MS = 150;
const HELP = "W S or Ctrl+wheel zoom · A D or drag pan · drag the ruler to pick a range";

/** @param {Context} context */
export async function timelineView(context) {
  const { element, canvas, redraw, setHeight } = surface(context.signal, "Timeline", draw);
  const errors = h("div");
  const details = h("div");
  const found = h("span", { class: "muted", role: "status" });
  const report = (/** @type {unknown} */ error) => fill(errors, failure(error, refresh));
  const lanes = new Lanes(context, redraw, report);
  const scene = new Scene(lanes, range() ?? fullRange(context.session));
  const follow = h("input", { type: "checkbox", checked: !range(), onchange: () => followEnd() });
  let isWhole = !range();
  let urlTimer = 0;

  /** @param {import("../lib/canvas.js").Paint} paint @param {number} scrollTop */
  function draw(paint, scrollTop) {
    const gutter = Math.min(190, Math.round(paint.width / 4));
    Object.assign(scene, { width: paint.width, gutter, scrollTop, endNs: fullRange(context.session).to_ns });
    setHeight(RULER + lanes.height);
    element.ariaBusy = String(lanes.want(scene.view, paint.width - gutter, scrollTop, scrollTop + paint.height));
    drawTimeline(paint, scene);
  }

  function rangeQuery() {
    const { from_ns, to_ns } = scene.view;
    return isWhole ? { from_ns: null, to_ns: null } : { from_ns: Math.floor(from_ns), to_ns: Math.ceil(to_ns) };
  }

  /** Moves the view to a range, clamped to the session. @param {Range} wanted */
  function show(wanted) {
    const whole = fullRange(context.session);
    const size = Math.min(length(whole), Math.max(MIN_VIEW_NS, length(wanted)));
    const from_ns = Math.max(whole.from_ns, Math.min(wanted.from_ns, whole.to_ns - size));
    scene.view = { from_ns, to_ns: from_ns + size };
    isWhole = size === length(whole);
    follow.checked = isWhole || (follow.checked && wanted.to_ns >= whole.to_ns - size / 100);
    tooltip(null);
    clearTimeout(urlTimer);
    urlTimer = setTimeout(() => context.signal.aborted || replaceParams(rangeQuery()), URL_DELAY_MS);
    redraw();
  }

  /** Like `show`, as a step that the back button undoes. @param {Range} wanted */
  function jump(wanted) {
    replaceParams(rangeQuery());
    show(wanted);
    pushParams(rangeQuery());
  }

  /** @param {number} pixels */
  function pan(pixels) {
    const shift = pixels * scene.nsPerPixel;
    show({ from_ns: scene.view.from_ns + shift, to_ns: scene.view.to_ns + shift });
  }

  /** @param {number} factor @param {number} x The pixel that stays in place. */
  function zoom(factor, x = isLive() && follow.checked ? scene.width : (scene.gutter + scene.width) / 2) {
    const pivot = scene.ns(x);
    const { from_ns, to_ns } = scene.view;
    const scale = Math.max(factor, MIN_VIEW_NS / length(scene.view));
    show({ from_ns: pivot - (pivot - from_ns) * scale, to_ns: pivot + (to_ns - pivot) * scale });
  }

  const isLive = () => context.session.state === "live";
  const showAll = () => jump(fullRange(context.session));

  function followEnd() {
    const whole = fullRange(context.session);
    if (follow.checked) show(isWhole ? whole : { from_ns: whole.to_ns - length(scene.view), to_ns: whole.to_ns });
  }

  /** @param {Choice | null} choice */
  function choose(choice) {
    Object.assign(scene, { choice, flows: [] });
    replaceParams({ track: choice?.track, start_ns: choice?.start_ns, duration_ns: choice?.duration_ns });
    redraw();
    if (!choice) return fill(details);
    const panel = loader("details", async () => {
      const { span, flows } = await findSpan(context, choice);
      if (scene.choice === choice) scene.flows = flows;
      redraw();
      return spanDetails(span, flows);
    });
    fill(details, panel.element);
  }

  /** @param {string} track */
  function reveal(track) {
    const top = lanes.track(track)?.top;
    if (top === undefined) return;
    setHeight(RULER + lanes.height);
    if (top < element.scrollTop || top > element.scrollTop + element.clientHeight / 2) element.scrollTop = top;
  }

  function fitChoice() {
    if (!scene.choice) return;
    const { start_ns, duration_ns, track } = scene.choice;
    const size = Math.max(MIN_VIEW_NS, duration_ns ?? scene.endNs - start_ns);
    jump({ from_ns: start_ns - size / 2, to_ns: start_ns + size * 1.5 });
    reveal(track);
  }

  /** Chooses the next span that the search finds, and starts over at the end. @param {boolean} isBackward */
  async function findNext(isBackward) {
    const start = scene.choice?.start_ns;
    const query = { search: param("q"), order: isBackward ? "latest" : "time", range: "starts", limit: 1 };
    const beyond = start === undefined ? {} : isBackward ? { to_ns: start } : { from_ns: start + 1 };
    /** @param {Query} scope */
    const search = (scope) => context.get("spans", { ...query, from_ns: fullRange(context.session).from_ns, ...scope });
    const span = (await search(beyond)).items.at(0) ?? (await search({})).items.at(0);
    found.textContent = span ? "" : "No span matches";
    if (!span || span.start_ns === null) return;
    choose({ track: span.track, start_ns: span.start_ns, duration_ns: span.duration_ns });
    fitChoice();
  }

  const refresh = coalesce(async () => {
    await lanes.list();
    fill(errors);
    followEnd();
    followLabel.hidden = !isLive();
  }, report);

  const search = searchBox("Search spans, Enter for the next", redraw);
  search.addEventListener("keydown", (event) => event.key === "Enter" && findNext(event.shiftKey).catch(report));
  const followLabel = h("label", { hidden: !isLive() }, follow, "Follow");
  const zoomIn = () => zoom(1 / 1.5);
  const zoomOut = () => zoom(1.5);
  const left = () => pan(-scene.width / 8);
  const right = () => pan(scene.width / 8);
  handlePointer(canvas, element, scene, { pan, zoom, jump, choose, redraw });
  onKeys(context.signal, {
    ...{ w: zoomIn, s: zoomOut, a: left, d: right, "+": zoomIn, "-": zoomOut, ArrowLeft: left, ArrowRight: right },
    ...{ f: fitChoice, 0: showAll, Escape: () => choose(null) },
  });

  await lanes.list();
  context.onChange(refresh);
  const track = param("track");
  const start_ns = integerParam("start_ns");
  if (track && start_ns !== null) choose({ track, start_ns, duration_ns: integerParam("duration_ns") });
  requestAnimationFrame(() => reveal(track));
  const controls = [
    button("+", "Zoom in (W)", zoomIn),
    button("−", "Zoom out (S)", zoomOut),
    button("Show all", "Show the whole session (0)", showAll),
  ];
  return [toolbar(search, controls, followLabel, found, spacer(), hint(HELP)), errors, element, details];
}
