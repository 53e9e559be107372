// Copying text to the clipboard.

import { h } from "./dom.js";

const FEEDBACK_MS = 2000;

/**
 * Browsers offer `navigator.clipboard` only over https and on loopback, and many servers of a team have neither.
 * @param {string} text
 */
function copyByCommand(text) {
  /** @param {ClipboardEvent} event */
  const supply = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  return isCopied;
}

/** Gives whether the browser allowed it. @param {string} text */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyByCommand(text);
  }
}

/** A button that copies, and says for a moment whether it did. @param {string | (() => string)} text */
export function copyButton(text, label = "Copy") {
  let timer = 0;
  async function onclick() {
    const isCopied = await copy(typeof text === "string" ? text : text());
    button.textContent = isCopied ? "Copied" : "Could not copy";
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = label), FEEDBACK_MS);
  }
  const button = h("button", { type: "button", "aria-live": "polite", onclick }, label);
  return button;
}

/** A text that can be selected but not changed, beside a button that copies it. @param {string} label @param {string} text */
export function copyField(label, text) {
  const input = h("input", { class: "code", readonly: true, value: text, "aria-label": label });
  input.addEventListener("focus", () => input.select());
  return h("div", { class: "row copy" }, input, copyButton(text));
}
