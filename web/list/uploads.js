// Uploading files by a button, or by dropping them on the page.

import { credentials, projectsWith, refusal } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { describe } from "../lib/tasks.js";
import { go, href } from "../lib/url.js";
import { button, muted } from "../lib/widgets.js";

/**
 * Uploads the files of one run. Unlike fetch, XMLHttpRequest reports progress.
 * @param {File[]} files @param {string} project
 * @param {(fraction: number) => void} onProgress @returns {Promise<Session>}
 */
function upload(files, project, onProgress) {
  const form = new FormData();
  for (const file of files) form.append("file", file);
  const sender = new XMLHttpRequest();
  sender.open("POST", href("api/v1/uploads", { name: files[0].name, project }));
  for (const [name, value] of Object.entries(credentials())) sender.setRequestHeader(name, value);
  sender.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  return new Promise((resolve, reject) => {
    sender.onerror = () => reject(new Error("the upload broke off; check the server, and that no folder was dropped"));
    sender.onload = () => {
      if (sender.status === 201) resolve(JSON.parse(sender.responseText));
      else reject(refusal(sender.status, sender.responseText));
    };
    sender.send(form);
  });
}

/** @param {AbortSignal} signal @param {string} project Empty if none is chosen. */
export function uploader(signal, project) {
  const notices = h("div");

  /** @param {File[]} files */
  async function send(files) {
    if (files.length === 0) return;
    const names = files.map(({ name }) => name).join(", ");
    const bar = h("progress", { max: 1, value: 0, "aria-label": "Upload" });
    const stage = muted("Sending");
    const notice = h("div", { class: "notice" }, h("span", {}, names), stage, bar);
    notices.append(notice);
    try {
      if (!project && projectsWith("ingest").length > 1) throw new Error("first choose the project that it goes to");
      const session = await upload(files, project, (fraction) => {
        bar.value = fraction;
        if (fraction === 1) stage.textContent = "Reading";
      });
      notice.remove();
      if (!signal.aborted && notices.childElementCount === 0) go(href(`sessions/${session.id}`));
    } catch (error) {
      Object.assign(notice, { className: "notice error", role: "alert" });
      const dismiss = button("Dismiss", "", () => notice.remove());
      fill(notice, h("span", {}, `${names}: ${describe(error)}`), dismiss);
    }
  }

  const input = h("input", { type: "file", multiple: true, hidden: true });
  input.addEventListener("change", () => {
    void send([...(input.files ?? [])]);
    input.value = "";
  });

  /** @param {DragEvent} event */
  function drag(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") void send([...event.dataTransfer.files]);
  }
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(type, drag, { signal });
  }

  const choose = button("Upload…", "Or drop files on the page. Several files make one session.", () => input.click());
  return { controls: [choose, input], notices };
}
