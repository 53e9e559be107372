// Builds elements. Text from a capture only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Properties */

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === null || child === undefined || child === false) return [];
  return [typeof child === "number" ? String(child) : child];
}

/** @template {Element} E @param {E} element @param {Properties} properties @param {Child} children */
function build(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Properties} properties @param {Child[]} children */
export function h(tag, properties = {}, ...children) {
  return build(document.createElement(tag), properties, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Properties} properties @param {Child[]} children */
export function svg(tag, properties = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

/**
 * Replaces an element's content. The keyboard's focus moves to the new element that has the same `data-key`.
 * @param {Element} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const content = nodes(children);
  // Putting the same nodes back would drop the user's selection and swallow a click.
  const isSame =
    content.length === parent.childNodes.length && content.every((node, at) => node === parent.childNodes[at]);
  if (isSame) return;
  parent.replaceChildren(...content);
  const successor = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

const OWN_KEYS = "input:not([type=checkbox]), textarea, select, dialog";

/**
 * Handles keys anywhere on the page but in a text field or a dialog.
 * @param {AbortSignal} signal @param {Record<string, () => void>} keys
 */
export function onKeys(signal, keys) {
  /** @param {KeyboardEvent} event */
  const handle = (event) => {
    const isTyping = event.target instanceof Element && event.target.closest(OWN_KEYS);
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  };
  document.addEventListener("keydown", handle, { signal });
}
