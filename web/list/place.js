// Keeps the list's place in the URL as `at`: the top row, and how far it is scrolled out of sight.
// An offset from the top would lead elsewhere as soon as a new session arrives.

import { param, replaceParams } from "../lib/url.js";

/** Browsers limit how often a page may change its URL. */
const SAVE_DELAY_MS = 300;

/** @param {HTMLElement} list It scrolls, and its rows have boxes with a `data-row`. @param {AbortSignal} signal */
export function keepPlace(list, signal) {
  let place = param("at");
  let timer = 0;
  const boxes = () => [...list.querySelectorAll("[data-row]")];
  /** @param {Element} box */
  const hiddenPixels = (box) =>
    list.getBoundingClientRect().top - (box.closest("tr")?.getBoundingClientRect().top ?? 0);

  function save() {
    if (!signal.aborted && place !== param("at")) replaceParams({ at: place });
  }

  function note() {
    // An error in place of the rows scrolls to the top, which is not where the user was.
    if (boxes().length === 0) return;
    const top = boxes().findLast((box) => hiddenPixels(box) >= 0);
    place = top ? `${Math.round(hiddenPixels(top))} ${top.getAttribute("data-row")}` : "";
    clearTimeout(timer);
    timer = setTimeout(save, SAVE_DELAY_MS);
  }

  function restore() {
    const [, pixels, row] = /^(\d+) (.+)$/s.exec(place) ?? [];
    const top = boxes().find((box) => box.getAttribute("data-row") === row);
    if (top) list.scrollTop += Number(pixels) - hiddenPixels(top);
  }

  function noteAndSave() {
    note();
    save();
  }

  list.addEventListener("scroll", note);
  // A click may leave the page, so the place is saved before it.
  document.addEventListener("click", noteAndSave, { capture: true, signal });
  new MutationObserver(restore).observe(list, { childList: true });
  return {
    toTop() {
      place = "";
      list.scrollTop = 0;
      save();
    },
  };
}
