// The mouse, the touchpad and fingers on the timeline.

import { tooltip } from "../lib/canvas.js";
import { RULER } from "./scene.js";

/** A press that moves less than this many pixels is a click. */
const CLICK_SLOP = 4;

/**
 * @param {HTMLCanvasElement} canvas @param {HTMLElement} scroller @param {import("./scene.js").Scene} scene
 * @param {object} actions
 * @param {(pixels: number) => void} actions.pan
 * @param {(factor: number, x: number) => void} actions.zoom
 * @param {(range: import("./lanes.js").Range) => void} actions.jump
 * @param {(choice: import("./scene.js").Choice | null) => void} actions.choose
 * @param {() => void} actions.redraw
 */
export function handlePointer(canvas, scroller, scene, { pan, zoom, jump, choose, redraw }) {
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
      const hit = scene.hit(x, y);
      canvas.style.cursor = y < RULER ? "col-resize" : hit?.choice || hit?.zoom ? "pointer" : "";
      return tooltip(event, hit?.lines);
    }
    press.isDrag ||= Math.hypot(x - press.x, y - press.y) >= CLICK_SLOP;
    if (!press.isDrag) return;
    tooltip(null);
    if (press.isBrush) {
      scene.brush = { from_ns: scene.ns(Math.min(x, press.x)), to_ns: scene.ns(Math.max(x, press.x)) };
      return redraw();
    }
    pan(press.x - x);
    scroller.scrollTop += press.y - y;
    Object.assign(press, { x, y });
  });

  canvas.addEventListener("pointerup", ({ offsetX: x, offsetY: y }) => {
    if (scene.brush) jump(scene.brush);
    else if (press && !press.isDrag) click(x, y);
  });

  canvas.addEventListener("lostpointercapture", () => {
    press = scene.brush = null;
    redraw();
  });

  /** @param {number} x @param {number} y */
  function click(x, y) {
    const lane = scene.laneAt(y);
    const hit = scene.hit(x, y);
    if (x < scene.gutter && lane?.kind === "spans") {
      if (!scene.lanes.folded.delete(lane.id)) scene.lanes.folded.add(lane.id);
      scene.lanes.layOut();
    } else if (hit?.zoom) jump(hit.zoom);
    else choose(hit?.choice ?? null);
  }

  /** @param {WheelEvent} event */
  function wheel(event) {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const across = event.deltaX * unit;
    const down = event.deltaY * unit;
    // A pinch on a touchpad comes as a wheel with the control key.
    const zooms = event.ctrlKey || event.metaKey || scroller.scrollHeight <= scroller.clientHeight;
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) pan(across || down);
    else if (zooms) zoom(Math.exp(Math.max(-50, Math.min(50, down)) / 150), Math.max(scene.gutter, event.offsetX));
    else return;
    event.preventDefault();
  }
  canvas.addEventListener("wheel", wheel, { passive: false });
}
