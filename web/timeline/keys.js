// The keys of the timeline. They reach all that the pointer does.

import { onKeys } from "../lib/dom.js";
import { nearest, targetsOf } from "./hits.js";
import { rangeAround } from "./links.js";

/** @import { Place, Scene } from "./scene.js" */

export const ZOOM_STEP = 1.5;
/** A key pans by this share of the view. */
const PAN_STEP = 1 / 8;

/** All rows, from the top. @param {Scene} scene @returns {Place[]} */
function rowsOf({ lanes }) {
  return lanes.shown.flatMap((lane) => Array.from({ length: lanes.rowsOf(lane) }, (_, row) => ({ lane, row })));
}

/** What is nearest in time in the next row that has anything in view. @param {Scene} scene @param {1 | -1} direction */
function inNextRow(scene, direction) {
  const { choice, view } = scene;
  const from = choice && scene.placeOf(choice);
  const { from_ns, to_ns } = choice ? scene.rangeOf(choice) : view;
  const ns = (Math.max(from_ns, view.from_ns) + Math.min(to_ns, view.to_ns)) / 2;
  const rows = direction > 0 ? rowsOf(scene) : rowsOf(scene).reverse();
  const index = rows.findIndex(({ lane, row }) => lane === from?.lane && row === from.row);
  for (const place of rows.slice(index + 1)) {
    const targets = targetsOf(scene, place, ns).filter((it) => it.end_ns >= view.from_ns && it.start_ns < view.to_ns);
    const target = nearest(targets, ns);
    if (target) return target.hit(ns).choice;
  }
  return undefined;
}

/** What comes next in the row of the choice. @param {Scene} scene @param {1 | -1} direction */
function alongRow(scene, direction) {
  const place = scene.choice && scene.placeOf(scene.choice);
  if (!scene.choice || !place) return inNextRow(scene, 1);
  const ns = scene.choice.start_ns;
  const targets = targetsOf(scene, place, ns);
  const { roundingNs } = scene.outline;
  const index = targets.findLastIndex(({ start_ns }) => start_ns <= ns + roundingNs);
  return targets[index + direction]?.hit(ns).choice;
}

/**
 * @param {import("./view.js").Timeline} timeline @param {import("./selection.js").Selection} selection
 * @param {Record<string, () => void>} others
 */
export function handleKeys({ source, scene, viewport }, selection, others) {
  const zoom = (/** @type {number} */ factor) => () => viewport.zoom(factor);
  const pan = (/** @type {number} */ share) => () => viewport.pan(share * scene.width);
  /** @param {typeof alongRow} find @param {1 | -1} direction */
  const move = (find, direction) => () => {
    const choice = find(scene, direction);
    if (!choice) return;
    selection.choose(choice);
    const { from_ns, to_ns } = scene.rangeOf(choice);
    const isInView = to_ns >= scene.view.from_ns && from_ns < scene.view.to_ns;
    if (!isInView) viewport.pan(scene.x(from_ns) - (scene.gutter + scene.width) / 2);
  };

  function fit() {
    if (!scene.choice) return;
    viewport.jump(rangeAround(scene.choice));
    viewport.reveal(scene.choice);
  }

  function fold() {
    const lane = scene.choice && scene.placeOf(scene.choice)?.lane;
    const isOwn = lane && scene.lanes.canFold(lane) && !scene.lanes.isHidden(lane);
    const id = isOwn ? lane.id : lane?.parent;
    if (id !== undefined) scene.lanes.fold(id);
  }

  onKeys(source.signal, {
    ...{ w: zoom(1 / ZOOM_STEP), s: zoom(ZOOM_STEP), "+": zoom(1 / ZOOM_STEP), "-": zoom(ZOOM_STEP) },
    ...{ a: pan(-PAN_STEP), d: pan(PAN_STEP), ArrowLeft: pan(-PAN_STEP), ArrowRight: pan(PAN_STEP) },
    ...{ j: move(inNextRow, 1), k: move(inNextRow, -1), l: move(alongRow, 1), h: move(alongRow, -1) },
    ...{ f: fit, c: fold, Escape: () => selection.choose(null) },
    ...others,
  });
}
