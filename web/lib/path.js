// A file's path that is cut in the middle when it lacks room, so that the file's name shows.

import { h } from "./dom.js";

/** @param {string | null | undefined} path It may end in `:LINE`. */
export function filePath(path) {
  if (!path) return null;
  const cut = Math.max(0, path.lastIndexOf("/"), path.lastIndexOf("\\"));
  return h("span", { class: "path", title: path }, h("span", {}, path.slice(0, cut)), h("span", {}, path.slice(cut)));
}
