// A button that opens a panel over the page.

import { fill, h } from "./dom.js";

/** The room between a panel and its button, and the window's edges. */
const GAP_PX = 4;

/** Puts the panel under its button, or over it if there is more room there, and wholly on screen. */
function place(/** @type {HTMLElement} */ panel, /** @type {HTMLElement} */ opener) {
  const { top, bottom, right } = opener.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const isUnder = clientHeight - bottom >= top;
  const left = Math.max(GAP_PX, Math.min(right, clientWidth - GAP_PX) - panel.offsetWidth);
  Object.assign(panel.style, {
    left: `${left}px`,
    top: isUnder ? `${bottom + GAP_PX}px` : "auto",
    bottom: isUnder ? "auto" : `${clientHeight - top + GAP_PX}px`,
    maxHeight: `${(isUnder ? clientHeight - bottom : top) - 2 * GAP_PX}px`,
  });
}

/** The arrows move among a menu's entries. @param {HTMLElement} panel @param {KeyboardEvent} event */
function moveFocus(panel, event) {
  const entries = /** @type {HTMLElement[]} */ ([...panel.querySelectorAll(":scope > :is(a, button:enabled)")]);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const at = entries.findIndex((entry) => entry === event.target);
  if (!step || at < 0) return;
  event.preventDefault();
  entries.at((at + step) % entries.length)?.focus();
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child | Promise<Child>} content Called each time that the menu opens. Buttons and
 *   links among its children are entries.
 * @param {(error: unknown) => void} report
 */
export function menu(title, content, report) {
  const panel = h("div", { class: "menu", popover: "auto", role: "group", "aria-label": `${title} menu` });
  const opener = h("button", { type: "button", "data-key": `menu ${title}` }, `${title} ▾`);
  opener.popoverTargetElement = panel;
  const close = () => panel.hidePopover();
  const resizes = new ResizeObserver(() => place(panel, opener));

  async function open() {
    fill(panel);
    place(panel, opener);
    for (const element of [panel, document.body]) resizes.observe(element);
    fill(panel, await content(close));
    // The panel cannot take the focus until it shows, which is after the event that announces it.
    await new Promise(requestAnimationFrame);
    const first = panel.querySelector("input, select, textarea, a, button:enabled");
    if (first instanceof HTMLElement && document.activeElement === opener) first.focus();
  }

  panel.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return resizes.disconnect();
    open().catch((error) => {
      close();
      report(error);
    });
  });
  panel.addEventListener("keydown", (event) => {
    moveFocus(panel, event);
    // The view behind the menu has keys of its own.
    event.stopPropagation();
  });
  return [opener, panel];
}
