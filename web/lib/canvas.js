// What the canvas views share: a sharp canvas that follows its box and the colour scheme, colours and the tooltip.

import { fill, h } from "./dom.js";

const DARK = matchMedia("(prefers-color-scheme: dark)");
const HUES = 18;
const THEME_COLORS = /** @type {const} */ ([
  "text",
  "muted",
  "line",
  "page",
  "panel",
  "accent",
  "good",
  "warning",
  "bad",
]);

/** @typedef {Record<(typeof THEME_COLORS)[number], string>} ThemeColors */
/** @typedef {ThemeColors & {pen: CanvasRenderingContext2D, width: number, height: number}} Paint */

/**
 * A canvas that fills a scrolling box. It draws only the part in sight, so its content may be of any height.
 * @param {AbortSignal} signal @param {string} label
 * @param {(paint: Paint, scrollTop: number) => void} draw
 */
export function surface(signal, label, draw) {
  const canvas = h("canvas", { role: "img", "aria-label": label });
  const content = h("div", {}, canvas);
  const element = h("div", { class: "surface", tabindex: 0 }, content);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  let isScheduled = false;

  function paint() {
    isScheduled = false;
    const { clientWidth: width, clientHeight: height } = element;
    if (width === 0 || signal.aborted) return;
    const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const style = getComputedStyle(element);
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    const colors = Object.fromEntries(THEME_COLORS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    draw(/** @type {Paint} */ ({ ...colors, pen, width, height }), element.scrollTop);
  }

  function redraw() {
    if (!isScheduled) requestAnimationFrame(paint);
    isScheduled = true;
  }

  const observer = new ResizeObserver(redraw);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  DARK.addEventListener("change", redraw, { signal });
  element.addEventListener("scroll", redraw);
  canvas.addEventListener("pointerleave", () => tooltip(null));
  return { element, canvas, redraw, setHeight: (/** @type {number} */ px) => (content.style.height = `${px}px`) };
}

/**
 * A background colour on which text is readable.
 * @param {number} hue @param {number} strength From 0, grey, to about 2.
 */
export function tint(hue, strength = 1) {
  return `oklch(${DARK.matches ? 0.46 : 0.88 - 0.04 * strength} ${0.07 * strength} ${hue})`;
}

/**
 * A name's colour, which has the same hue in every view and session. A thin shape needs `isBold` to be visible.
 * @param {string} name
 */
export function colorOf(name, isBold = false) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < name.length; index++) hash = Math.imul(hash ^ name.charCodeAt(index), 0x01000193);
  const hue = (((hash >>> 8) % HUES) * 360) / HUES;
  return isBold ? `oklch(${DARK.matches ? 0.58 : 0.7} 0.1 ${hue})` : tint(hue);
}

/** @type {Map<string, number>} */
const WIDTHS = new Map();
const MAX_WIDTHS = 20_000;

/** Measuring takes longer than drawing, so widths are kept. @param {CanvasRenderingContext2D} pen @param {string} text */
export function textWidth(pen, text) {
  const key = `${pen.font} ${text}`;
  let width = WIDTHS.get(key);
  if (width === undefined) {
    if (WIDTHS.size >= MAX_WIDTHS) WIDTHS.clear();
    WIDTHS.set(key, (width = pen.measureText(text).width));
  }
  return width;
}

/**
 * Writes as much of the text as fits.
 * @param {CanvasRenderingContext2D} pen @param {string} text @param {number} x @param {number} y @param {number} room
 */
export function label(pen, text, x, y, room) {
  if (room < 16) return;
  // No letter is under two pixels wide, so the rest of a long name need not be measured.
  let part = text.slice(0, room / 2);
  const needed = textWidth(pen, part);
  if (needed > room) part = `${part.slice(0, Math.max(1, (part.length * room) / needed - 2))}…`;
  pen.fillText(part, x, y, room);
}

const TOOLTIP = h("div", { class: "tooltip", role: "tooltip" });

/**
 * Shows a title and some lines beside the pointer, or hides them.
 * @param {MouseEvent | null} event @param {string[]} lines
 */
export function tooltip(event, [title, ...lines] = []) {
  if (!event || title === undefined) return TOOLTIP.remove();
  fill(
    TOOLTIP,
    h("strong", {}, title.slice(0, 500)),
    lines.map((line) => h("div", {}, line)),
  );
  document.body.append(TOOLTIP);
  const { offsetWidth, offsetHeight } = TOOLTIP;
  const x = Math.max(0, Math.min(event.clientX + 12, innerWidth - offsetWidth - 4));
  const y = event.clientY + 16 + offsetHeight > innerHeight ? event.clientY - offsetHeight - 8 : event.clientY + 16;
  TOOLTIP.style.translate = `${x}px ${y}px`;
}
