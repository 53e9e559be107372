// Uploads, which outlast the page that began them. A tray under whatever page is open shows how each is doing.

import { credentials, projectsWith } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { refusal } from "../lib/errors.js";
import * as format from "../lib/format.js";
import { isAbort } from "../lib/tasks.js";
import { go, href } from "../lib/url.js";
import { badge, button, link, muted, picker } from "../lib/widgets.js";
import { addNotice, addOutcome } from "./tray.js";

/**
 * @typedef {object} Upload The files of one run, which make one session.
 * @property {File[]} files
 * @property {string} project Empty if none is chosen.
 * @property {string} [name] Without one, the server names the session after the files.
 * @property {Record<string, string>} [labels]
 */

const BROKE_OFF = "the upload broke off; check the server, and that no folder was dropped";
const MAX_NAMED_FILES = 2;

/** @type {Set<XMLHttpRequest>} */
const sending = new Set();

/** @param {BeforeUnloadEvent} event */
const askBeforeLeaving = (event) => event.preventDefault();

/** @param {File[]} files */
function namesOf(files) {
  const others = files.length - 1;
  if (files.length > MAX_NAMED_FILES) return `${files[0].name} and ${format.plural(others, "other file")}`;
  return files.map(({ name }) => name).join(", ");
}

/** The server's words often begin with the file's name already. @param {File[]} files @param {unknown} error */
function explain(files, error) {
  const text = error instanceof Error ? error.message : String(error);
  return files.some(({ name }) => text.startsWith(`${name}: `)) ? text : `${namesOf(files)}: ${text}`;
}

/**
 * Unlike fetch, XMLHttpRequest reports progress.
 * @param {XMLHttpRequest} sender @param {Upload} upload @returns {Promise<Session>}
 */
function transmit(sender, { files, project, name, labels = {} }) {
  const form = new FormData();
  for (const file of files) form.append("file", file);
  const label = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  sender.open("POST", href("api/v1/uploads", { name, label, project }));
  for (const [header, value] of Object.entries(credentials())) sender.setRequestHeader(header, value);
  // With a key the server stores all or nothing, so an upload that is cancelled leaves no part of a session behind.
  sender.setRequestHeader("idempotency-key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
  sending.add(sender);
  addEventListener("beforeunload", askBeforeLeaving);
  return new Promise((resolve, reject) => {
    sender.onabort = () => reject(new DOMException("cancelled", "AbortError"));
    sender.onerror = () => reject(new Error(BROKE_OFF));
    sender.onload = () => {
      if (sender.status === 201) resolve(sender.responseText);
      else reject(refusal(sender.status, sender.responseText));
    };
    sender.send(form);
  })
    .then(JSON.parse)
    .finally(() => {
      sending.delete(sender);
      if (sending.size === 0) removeEventListener("beforeunload", askBeforeLeaving);
    });
}

/** @param {XMLHttpRequest} sender @param {File[]} files */
function addProgress(sender, files) {
  const bar = h("progress", { max: 1, value: 0, "aria-label": "Sent so far" });
  const stage = muted("Sending");
  const cancel = button("Cancel", "", () => sender.abort());
  sender.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
  sender.upload.onload = () => {
    fill(stage, "Reading");
    bar.removeAttribute("value");
    cancel.remove();
  };
  return addNotice("status", "", h("span", {}, namesOf(files)), stage, bar, cancel);
}

/** @param {Upload} upload @param {AbortSignal} visit */
function askForProject(upload, visit) {
  /** @type {[string, string][]} */
  const projects = ["", ...projectsWith("ingest")].map((name) => [name, name]);
  let project = "";
  const choice = picker("Send to", projects, "", (chosen) => (send.disabled = !(project = chosen)));
  const send = button("Send", "", () => void startUpload({ ...upload, project }, visit));
  send.disabled = true;
  const question = h("span", {}, `${namesOf(upload.files)}: choose the project that it goes to`);
  addOutcome("alert", "warning", question, choice, send);
}

/**
 * @param {Upload} upload
 * @param {AbortSignal} visit Aborted when the user leaves the list. Until then, the new session opens by itself.
 */
export async function startUpload(upload, visit) {
  if (upload.files.length === 0) return;
  if (!upload.project && projectsWith("ingest").length > 1) return askForProject(upload, visit);
  const sender = new XMLHttpRequest();
  const progress = addProgress(sender, upload.files);
  try {
    const { id, name, state } = await transmit(sender, upload);
    const url = href(`sessions/${id}`);
    const isUserBusy = document.querySelector(":popover-open, dialog[open]") !== null;
    if (!visit.aborted && sending.size === 0 && !isUserBusy) go(url);
    else addOutcome("status", state, h("span", {}, link(url, name), " is stored"), badge(state));
  } catch (error) {
    if (isAbort(error)) return;
    const again = button("Send again", "", () => void startUpload(upload, visit));
    const mayPass = sender.status === 0 || sender.status === 429 || sender.status >= 500;
    addOutcome("alert", "error", h("span", {}, explain(upload.files, error)), mayPass && again);
  } finally {
    progress.remove();
  }
}
