// The mouse, the touchpad and fingers on the timeline.

import { tooltip } from "../lib/canvas.js";
import { hitAt } from "./hits.js";
import { RULER } from "./scene.js";

/** A press that moves less than this many pixels is a click. */
const CLICK_SLOP = 4;

/**
 * @param {HTMLCanvasElement} canvas @param {HTMLElement} scroller @param {import("./view.js").Timeline} timeline
 * @param {import("./selection.js").Selection} selection
 */
export function handlePointer(canvas, scroller, { scene, viewport, redraw }, selection) {
  /** @type {{x: number, y: number, isBrush: boolean, isDrag: boolean} | null} */
  let press = null;

  canvas.addEventListener("pointerdown", ({ button, offsetX: x, offsetY: y, pointerId, shiftKey }) => {
    if (button !== 0) return;
    canvas.setPointerCapture(pointerId);
    press = { x, y, isBrush: shiftKey || y < RULER, isDrag: false };
  });

  canvas.addEventListener("pointermove", (event) => {
    const { offsetX: x, offsetY: y } = event;
    if (!press) {
      const hit = hitAt(scene, x, y);
      canvas.style.cursor = y < RULER ? "col-resize" : hit?.choice || foldableAt(x, y) ? "pointer" : "";
      return tooltip(event, hit?.lines);
    }
    press.isDrag ||= Math.hypot(x - press.x, y - press.y) >= CLICK_SLOP;
    if (!press.isDrag) return;
    tooltip(null);
    if (press.isBrush) {
      scene.brush = { from_ns: scene.ns(Math.min(x, press.x)), to_ns: scene.ns(Math.max(x, press.x)) };
      return redraw();
    }
    viewport.pan(press.x - x);
    scroller.scrollTop += press.y - y;
    Object.assign(press, { x, y });
  });

  canvas.addEventListener("pointerup", ({ offsetX: x, offsetY: y }) => {
    if (scene.brush) viewport.jump(scene.brush);
    else if (press && !press.isDrag) click(x, y);
  });

  canvas.addEventListener("lostpointercapture", () => {
    press = scene.brush = null;
    redraw();
  });

  /** @param {number} x @param {number} y */
  function click(x, y) {
    const lane = foldableAt(x, y);
    const hit = hitAt(scene, x, y);
    if (lane) scene.lanes.fold(lane.id);
    else if (hit?.zoom) viewport.jump(hit.zoom);
    else if (x >= scene.gutter) selection.choose(hit?.choice ?? null);
  }

  /** @param {number} x @param {number} y */
  function foldableAt(x, y) {
    const lane = scene.placeAt(y)?.lane;
    return lane && (x < scene.gutter || lane.kind === "process") && scene.lanes.canFold(lane) ? lane : null;
  }

  /** @param {WheelEvent} event */
  function wheel(event) {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const across = event.deltaX * unit;
    const down = event.deltaY * unit;
    // A pinch on a touchpad comes as a wheel with the control key.
    const zooms = event.ctrlKey || event.metaKey || scroller.scrollHeight <= scroller.clientHeight;
    const pivot = scene.ns(Math.max(scene.gutter, event.offsetX));
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) viewport.pan(across || down);
    else if (zooms) viewport.zoom(Math.exp(Math.max(-50, Math.min(50, down)) / 150), pivot);
    else return;
    event.preventDefault();
  }
  canvas.addEventListener("wheel", wheel, { passive: false });
}
