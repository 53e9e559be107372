// A call stack whose frames lead on, and the folding of the frames above the user's own.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { filePath } from "../lib/path.js";

const MAX_NAMES = 10000;

/** The functions of Tracy's clients, of allocators, and of the C++ and Rust libraries that call those for the user. */
const LIBRARY_NAMES = [
  /^(tracy::|tracy_client(_sys)?::|_+tracy_)/,
  /^(__libc_|__GI_+(libc_)?|__interceptor_|__wrap_|_int_|je_|mi_|tc_|rp|_)?(malloc|calloc|realloc|memalign|posix_memalign|aligned_alloc|strn?dup)\b/,
  /^(operator new|std::|__gnu_cxx::|__rust_|__rustc::|__rg_|__rdl_|alloc::|core::|hashbrown::)/,
];
const LIBRARY_FILES = /[/\\](client[/\\]Tracy\w+\.[ch]pp$|include[/\\]c\+\+[/\\])|^\/rustc\//;

/** @param {Frame} frame */
function isLibrary({ name, file }) {
  // Rust writes the method of a trait as `<Type as Trait>::method`.
  const plain = name.replace(/^<+/, "");
  return LIBRARY_NAMES.some((pattern) => pattern.test(plain)) || LIBRARY_FILES.test(file ?? "");
}

/** @type {WeakMap<Context, Promise<(name: string) => boolean>>} */
const nameTests = new WeakMap();

/** Makes a test of whether the session may have spans or samples of a name. @param {Context} context */
async function nameTest({ session, get }) {
  const pages = await Promise.all([
    session.counts.spans > 0 ? get("stats", { sort: "name", limit: MAX_NAMES }) : null,
    session.counts.samples > 0 ? get("top", { limit: MAX_NAMES }) : null,
  ]);
  const names = new Set(pages.flatMap((page) => page?.items.map(({ name }) => name) ?? []));
  const isCut = pages.some((page) => page?.next_cursor);
  return (/** @type {string} */ name) => isCut || names.has(name);
}

/** A frame's name, as a button that shows and hides its leads. @param {Context} context @param {Frame} frame @param {Element} panel */
function leadsButton({ session, signal }, frame, panel) {
  const onclick = () => {
    const opens = button.ariaExpanded !== "true";
    button.ariaExpanded = String(opens);
    const options = { signal, whenNone: "No other view has this function in this range and metric." };
    fill(panel, opens && leads(session, { ...frame, kind: "function" }, options));
  };
  const button = h("button", { class: "as-link", "aria-expanded": "false", onclick }, frame.name);
  return button;
}

/** @param {Context} context @param {Frame} frame */
function frameItem(context, frame) {
  const name = h("span", { class: "frame-name", title: frame.name }, frame.name);
  const panel = h("div");
  // If the names cannot be fetched the frames stay plain text, which is all that the stack itself needs.
  if (!nameTests.has(context))
    nameTests.set(
      context,
      nameTest(context).catch(() => () => false),
    );
  void nameTests.get(context)?.then((isKnown) => isKnown(frame.name) && fill(name, leadsButton(context, frame, panel)));
  return h("li", {}, h("div", { class: "frame" }, name, filePath(format.place(frame))), panel);
}

/**
 * A call stack. A frame whose function has spans or samples in the session opens its leads.
 * @param {Context} context @param {Frame[]} frames Leaf first.
 */
export function callStack(context, frames) {
  return h(
    "ol",
    { class: "stack" },
    frames.map((frame) => frameItem(context, frame)),
  );
}

/** How many frames lie above the user's own. None is folded if the stack has no such frame. @param {Frame[]} frames */
export const foldedCount = (frames) =>
  Math.max(
    0,
    frames.findIndex((frame) => !isLibrary(frame)),
  );

/**
 * The stack of an allocation, from the user's own frame. The frames above that one are folded.
 * @param {Context} context @param {Frame[]} frames Leaf first.
 */
export function allocationStack(context, frames, isUnfolded = false) {
  const own = foldedCount(frames);
  if (own === 0) return callStack(context, frames);
  const summary = h(
    "summary",
    {},
    `${format.plural(own, "frame")} of the profiler, the allocator or the standard library`,
  );
  const folded = h("details", { class: "folded", open: isUnfolded }, summary, callStack(context, frames.slice(0, own)));
  return [folded, callStack(context, frames.slice(own))];
}
