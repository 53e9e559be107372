// Questions and forms that open over the page.

import { h } from "./dom.js";

/**
 * Opens a modal dialog, which `Esc` or leaving the page closes too. The promise resolves once it has closed.
 * @param {string} title @param {(close: () => void) => Child} content @returns {Promise<void>}
 */
export function dialog(title, content) {
  const close = () => element.close();
  const element = h("dialog", { "aria-label": title }, h("h1", {}, title), content(close));
  addEventListener("popstate", close);
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      removeEventListener("popstate", close);
      element.remove();
      resolve();
    });
  });
}

/**
 * Asks before a change that cannot be undone. The focus starts on Cancel, so a repeated `Enter` does no harm.
 * @param {string} question @param {Child} explanation @param {string} verb The label of the button that agrees.
 */
export async function confirmed(question, explanation, verb) {
  let isConfirmed = false;
  await dialog(question, (close) => {
    const agree = () => {
      isConfirmed = true;
      close();
    };
    return [
      h("div", {}, explanation),
      h(
        "div",
        { class: "buttons" },
        h("button", { autofocus: true, onclick: close }, "Cancel"),
        h("button", { class: "danger", onclick: agree }, verb),
      ),
    ];
  });
  return isConfirmed;
}
