// The two ways to begin an upload: a drop on the list, and a menu that also takes a name and labels.

import { projectsWith } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { parseLabels, textArea, textField, typed } from "../lib/form.js";
import { menu } from "../lib/menu.js";
import { describe } from "../lib/tasks.js";
import { param } from "../lib/url.js";
import { startUpload } from "./uploads.js";

export const canUpload = () => projectsWith("ingest").some((name) => !param("project") || name === param("project"));

/** @param {AbortSignal} signal @param {(files: File[]) => void} onDrop */
function acceptDrops(signal, onDrop) {
  /** @param {DragEvent} event */
  function drag(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") onDrop([...event.dataTransfer.files]);
  }
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(type, drag, { signal });
  }
  signal.addEventListener("abort", () => document.body.classList.remove("dropping"));
}

/** @param {AbortSignal} signal */
export function uploadControls(signal) {
  if (!canUpload()) return null;
  const input = h("input", { type: "file", multiple: true, hidden: true });
  const problem = h("p", { class: "bad", role: "alert" });
  const form = h(
    "form",
    { class: "form" },
    textField("Name", "name", { placeholder: "From the files" }),
    textArea("Labels", "labels", { placeholder: "branch=main\ncommit=9f2c1e7" }),
    problem,
    h("button", { class: "primary" }, "Choose files…"),
    h("small", { class: "muted" }, "Or drop them on the page. Files that come together make one session."),
  );
  const [opener, panel] = menu("Upload", () => form, report);

  /** @param {unknown} error */
  function report(error) {
    fill(problem, describe(error));
  }

  /** Runs `use` with what is typed, unless that is wrong. @param {(naming: object) => void} use */
  function withNaming(use) {
    const data = new FormData(form);
    fill(problem);
    try {
      use({ name: typed(data, "name"), labels: parseLabels(typed(data, "labels")) });
    } catch (error) {
      report(error);
    }
  }

  /** @param {File[]} files @param {object} naming */
  function send(files, naming) {
    panel.hidePopover();
    form.reset();
    void startUpload({ files, project: param("project"), ...naming }, signal);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    withNaming(() => input.click());
  });
  input.addEventListener("change", () => {
    withNaming((naming) => send([...(input.files ?? [])], naming));
    input.value = "";
  });
  // What was typed into a menu that is now closed must not name a drop.
  acceptDrops(signal, (files) =>
    panel.matches(":popover-open") ? withNaming((naming) => send(files, naming)) : send(files, {}),
  );
  return [opener, panel, input];
}
