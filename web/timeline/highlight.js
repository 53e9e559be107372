// Which bars a search lights up.

import { barOf } from "./tiles.js";

/** @import { Bars } from "./lanes.js" */
/** @import { Choice } from "./scene.js" */

/** A tile has only the name of each bar's longest span, so the other matches must come from the server. */
export class Highlight {
  #text;
  #matches;
  #roundingNs;
  /** @type {WeakMap<Bars, (bar: Bar) => boolean>} */
  #tests = new WeakMap();

  /** @param {string} text @param {Choice[]} matches @param {number} roundingNs */
  constructor(text, matches, roundingNs) {
    this.#text = text.toLowerCase();
    this.#matches = Map.groupBy(matches, ({ track }) => track);
    this.#roundingNs = roundingNs;
  }

  /** @param {string | null} name */
  hasName(name) {
    return Boolean(name?.toLowerCase().includes(this.#text));
  }

  /** The test of whether a bar of this tile matches. @param {string} track @param {Bars} bars */
  testFor(track, bars) {
    let test = this.#tests.get(bars);
    if (!test) {
      const named = bars.names.map((name) => this.hasName(name));
      const found = new Set(this.#matches.get(track)?.map((match) => barOf(bars, match, this.#roundingNs)?.bar));
      this.#tests.set(bars, (test = (bar) => named[bar.name] || found.has(bar)));
    }
    return test;
  }
}
