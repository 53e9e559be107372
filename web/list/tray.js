// The notices of work that outlasts the page that began it. They show under whatever page is open.

import { h } from "../lib/dom.js";
import { button } from "../lib/widgets.js";

const tray = h("aside", { class: "uploads", "aria-label": "Uploads" });

/** @param {"status" | "alert"} role @param {string} tone @param {Child[]} children */
export function addNotice(role, tone, ...children) {
  const notice = h("div", { class: `notice ${tone}`, role }, children);
  tray.append(notice);
  if (!tray.isConnected) document.body.append(tray);
  return notice;
}

/** A notice that stays until it is dismissed or acted on. @type {typeof addNotice} */
export function addOutcome(role, tone, ...children) {
  const notice = addNotice(
    role,
    tone,
    children,
    button("Dismiss", "", () => {}),
  );
  notice.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a, button")) notice.remove();
  });
  return notice;
}
