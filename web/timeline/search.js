// The search box: it lights up and counts the matches, and steps through them.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { describe, isAbort } from "../lib/tasks.js";
import { param, range } from "../lib/url.js";
import { searchBox } from "../lib/widgets.js";
import { Highlight } from "./highlight.js";
import { listMatches, nextMatch } from "./matches.js";

/** @import { Timeline } from "./view.js" */

/** A search scans the session, so it waits for a pause in the typing. */
const TYPING_PAUSE_MS = 250;

/** @param {Timeline} timeline @param {import("./selection.js").Selection} selection */
export function timelineSearch({ source, scene, redraw, report }, selection) {
  const status = h("span", { class: "muted", role: "status" });
  /** @type {Awaited<ReturnType<typeof listMatches>> | undefined} */
  let matches;
  let counting = new AbortController();
  let timer = 0;
  /** Each press of a key waits for the one before it, so that none is lost. */
  let steps = Promise.resolve();
  let waitingSteps = 0;

  function showCount() {
    if (!matches) return;
    const { choices, isCut, numberOf } = matches;
    const total = `${isCut ? "over " : ""}${format.number(choices.length)}`;
    // Where several lists are cut, matches that they lack may lie before this one.
    const number = selection.found && (!isCut || scene.outline.members.length === 1) && numberOf(selection.found);
    if (choices.length === 0) status.textContent = "No span matches";
    else if (number) status.textContent = `${format.number(number)} of ${total}`;
    else status.textContent = `${total} ${choices.length === 1 ? "match" : "matches"}`;
    status.title = isCut ? "Later matches light up only by their name. Enter reaches all." : "";
  }

  /** @param {import("./scene.js").Choice[]} found */
  function lightUp(found) {
    scene.highlight = param("q") ? new Highlight(param("q"), found, scene.outline.roundingNs) : null;
    redraw();
  }

  async function count() {
    counting.abort();
    const signal = AbortSignal.any([source.signal, (counting = new AbortController()).signal]);
    if (!param("q") || signal.aborted) return;
    try {
      const listed = await listMatches(scene.outline.members, param("q"), signal);
      signal.throwIfAborted();
      matches = listed;
      lightUp(matches.choices);
      showCount();
    } catch (error) {
      if (isAbort(error)) return;
      status.textContent = `Only names light up. ${describe(error)}`;
    }
    status.ariaBusy = "false";
  }

  /** @param {number} pauseMs */
  function restart(pauseMs) {
    counting.abort();
    matches = undefined;
    status.textContent = param("q") && "Searching…";
    status.ariaBusy = String(param("q") !== "");
    lightUp([]);
    clearTimeout(timer);
    timer = setTimeout(count, pauseMs);
  }

  /** @param {() => Promise<void>} work */
  function enqueue(work) {
    input.ariaBusy = String(++waitingSteps > 0);
    steps = steps
      .then(work)
      .catch((error) => void (isAbort(error) || report(error)))
      .finally(() => (input.ariaBusy = String(--waitingSteps > 0)));
  }

  /** @param {boolean} isBackward */
  async function step(isBackward) {
    if (!param("q")) return;
    const from = (await selection.findAgain()) ?? scene.choice?.start_ns;
    const found = await nextMatch(scene.outline.members, param("q"), from, isBackward);
    if (found) selection.goTo(found.choice);
  }

  /** Goes to the first match, or to the first from the start of the URL's range. */
  function goToFirst() {
    enqueue(async () => {
      const found = await nextMatch(scene.outline.members, param("q"), range()?.from_ns, false);
      if (found && !scene.choice) selection.choose(found.choice, { bring: true });
    });
  }

  const input = searchBox("Search names and attributes", () => restart(TYPING_PAUSE_MS));
  input.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && enqueue(() => step(shiftKey)));
  /** @param {string} text @param {string} name @param {string} key @param {boolean} isBackward */
  const stepper = (text, name, key, isBackward) =>
    h(
      "button",
      { "aria-label": name, title: `${name} (${key})`, onclick: () => enqueue(() => step(isBackward)) },
      text,
    );
  const steppers = [stepper("‹", "Previous match", "Shift+Enter", true), stepper("›", "Next match", "Enter", false)];
  selection.listeners.push(showCount);
  restart(0);
  return { element: h("span", { class: "finder" }, input, steppers), status, goToFirst, refresh: count };
}
