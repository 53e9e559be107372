// A button that opens a panel over the page.

import { fill, h } from "./dom.js";

/**
 * @param {string} title
 * @param {(close: () => void) => Child | Promise<Child>} content
 * @param {(error: unknown) => void} report
 */
export function menu(title, content, report) {
  const panel = h("div", { class: "menu", popover: "auto" });
  const opener = h("button", { popovertarget: (panel.id = `menu-${title}`) }, `${title} ▾`);
  panel.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return;
    const { bottom, right } = opener.getBoundingClientRect();
    Object.assign(panel.style, { top: `${bottom + 4}px`, right: `${innerWidth - right}px` });
    Promise.resolve(content(() => panel.hidePopover())).then((children) => fill(panel, children), report);
  });
  return [opener, panel];
}
