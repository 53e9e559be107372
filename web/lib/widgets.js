// Small parts that several views share.

import { fill, h, onKeys } from "./dom.js";
import * as format from "./format.js";
import { liveLoader } from "./tasks.js";
import { go, param, pushParams, range, replaceParams, urlWith } from "./url.js";

/** @param {Child[]} children */
export const toolbar = (...children) => h("div", { class: "toolbar" }, children);

export const spacer = () => h("span", { class: "spacer" });

/** @param {Child[]} children */
export const muted = (...children) => h("span", { class: "muted" }, children);

/** @param {Child[]} children */
export const hint = (...children) => h("span", { class: "hint" }, children);

/** @param {Child[]} children */
export const emptyNote = (...children) => h("p", { class: "nothing" }, children);

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h("section", {}, h("h2", {}, title), children);

/** @param {string} url @param {Child[]} children */
export const link = (url, ...children) => h("a", { href: url, "data-key": url }, children);

/** @param {string} state */
export const badge = (state) => h("span", { class: `badge ${state}` }, state);

/** @param {string} label @param {string} title Says what it does, and its key. @param {() => void} onclick */
export const button = (label, title, onclick) => h("button", { type: "button", title, onclick }, label);

/**
 * A text field that is kept in the URL as `q`. The key `/` goes to it.
 * @param {string} label @param {() => void} onInput
 */
export function searchBox(label, onInput) {
  const input = h("input", { type: "search", value: param("q"), placeholder: label, "aria-label": label });
  input.addEventListener("input", () => {
    replaceParams({ q: input.value });
    onInput();
  });
  return input;
}

/** A test of whether a name contains what the user searches for, in any case. */
export function searchTest() {
  const wanted = param("q").toLowerCase();
  return (/** @type {string} */ name) => name.toLowerCase().includes(wanted);
}

/**
 * A list that is fetched once and filtered here as the user types.
 * @param {Context} context @param {string} label
 * @param {() => Promise<(matches: (name: string) => boolean) => Child>} load Gives the function that draws the list.
 */
export function searchable(context, label, load) {
  /** @type {Awaited<ReturnType<typeof load>> | undefined} */
  let draw;
  const { element } = liveLoader(context, "scroll", async () => (draw = await load())(searchTest()));
  return { element, search: searchBox(label, () => draw && fill(element, draw(searchTest()))) };
}

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 * @param {(value: string) => void} onChange
 */
export function picker(label, options, chosen, onChange) {
  const select = h(
    "select",
    { "aria-label": label, onchange: () => onChange(select.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
  return h("label", {}, muted(label), select);
}

/** A chip that shows that a view counts only the timeline's range. A click drops the range. */
export function rangeChip() {
  const { from_ns, to_ns } = range() ?? {};
  if (from_ns === undefined || to_ns === undefined) return null;
  const [from, to] = [from_ns, to_ns].map((ns) => format.offset(ns, Math.max(1, (to_ns - from_ns) / 100)));
  return chip(`Only ${from} to ${to}`, "Show the whole session", { from_ns: null, to_ns: null });
}

/**
 * A filter that a click removes.
 * @param {string} label @param {string} title @param {Query} without
 */
export function chip(label, title, without) {
  return h("button", { class: "filter", title, onclick: () => go(urlWith(without)) }, h("span", {}, label), "×");
}

/** A list of names and values, without the names that have no value. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {Attributes} attributes @returns {[string, string][]} */
export const pairs = (attributes) => Object.entries(attributes).map(([name, value]) => [name, format.text(value)]);

/**
 * A figure over a bar that shows its share.
 * @param {Child} text @param {number} fraction
 */
export function meter(text, fraction) {
  const element = h("span", { class: "meter" }, text);
  element.style.setProperty("--share", `${Math.min(1, Math.max(0, fraction || 0)) * 100}%`);
  return element;
}

/** A form whose fields are parameters of the URL. @param {Child[]} children */
export function urlForm(...children) {
  const form = h("form", { class: "toolbar" }, children);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    go(urlWith({ zoom: null, ...Object.fromEntries(fields) }));
  });
  return form;
}

/**
 * A field of a `urlForm`.
 * @param {string} label @param {string} name @param {import("./dom.js").Properties} properties
 */
export function field(label, name, properties) {
  const input = h("input", { name, value: param(name), "data-key": name, spellcheck: "false", ...properties });
  return h("label", {}, muted(label), input);
}

/** @param {string} label @param {{name: string, title: string, url: () => string}[]} entries @param {string} current */
export function tabs(label, entries, current) {
  const links = entries.map(({ name, title, url }) => {
    const anchor = h(
      "a",
      { href: url(), "data-key": `tab ${name}`, "aria-current": name === current && "page" },
      title,
    );
    // The URL may carry state that has changed since the tab was drawn.
    for (const type of ["pointerdown", "click"]) anchor.addEventListener(type, () => (anchor.href = url()));
    return anchor;
  });
  const bar = h("nav", { class: "tabs", "aria-label": label }, links);
  new ResizeObserver(() => centreCurrentTab(bar)).observe(bar);
  return bar;
}

/** A narrow bar scrolls sideways, and would otherwise start at its first tab. @param {HTMLElement} bar */
function centreCurrentTab(bar) {
  const tab = bar.querySelector("[aria-current]");
  if (tab instanceof HTMLElement) bar.scrollLeft = tab.offsetLeft - (bar.clientWidth - tab.offsetWidth) / 2;
}

/**
 * A panel beside a table that describes the row whose name is the URL's `name`.
 * @param {Context} context @param {(name: string) => Promise<Child>} describe
 */
export function sidePanel(context, describe) {
  const { element, reload } = liveLoader(context, "side scroll", async () => {
    const name = param("name");
    const close = h("button", { "aria-label": "Close", onclick: () => open("") }, "×");
    return name !== "" && [h("div", { class: "row" }, h("h2", {}, name), close), await describe(name)];
  });
  /** @param {string} name */
  function open(name) {
    pushParams({ name });
    void reload();
  }
  onKeys(context.signal, { Escape: () => open("") });
  const rows = {
    onOpen: (/** @type {{name: string}} */ row) => open(row.name),
    isOpen: (/** @type {{name: string}} */ row) => row.name === param("name"),
  };
  return { element, rows };
}
