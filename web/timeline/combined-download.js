// The download of several sessions as one file.

import { access, request, sendsSecret } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { menu } from "../lib/menu.js";
import { save } from "../lib/save.js";
import { range } from "../lib/url.js";
import { button, muted } from "../lib/widgets.js";

/** @import { Axis, Wanted } from "./combined-source.js" */

const FORMATS = [
  ["perfetto", "Perfetto trace"],
  ["chrome-json", "Chrome trace JSON"],
  ["parquet", "Parquet"],
  ["csv", "CSV"],
];
/** A Tracy file holds one process. */
const TRACY = ["tracy", "Tracy"];

/** A link cannot carry a token, so for someone who uses one the whole file is fetched and then saved. @param {Response} response */
async function saveFetched(response) {
  const name = /filename="([^"]+)"/.exec(response.headers.get("content-disposition") ?? "")?.[1];
  save(await response.blob(), name ?? "sessions");
}

/** A link lets the browser save the file as it streams, but would hide a refusal, so the server is asked first. @param {Query} query */
async function download(query) {
  const response = await request("download", query);
  if (access.token_required && sendsSecret()) return saveFetched(response);
  await response.body?.cancel();
  h("a", { href: response.url, download: true }).click();
}

/** @param {Wanted} wanted @param {() => Axis | undefined} latestAxis @param {(error: unknown) => void} report */
export function combinedDownload(wanted, latestAxis, report) {
  const progress = h("span", { class: "muted", "aria-live": "polite" });
  /** @param {() => void} close */
  function entries(close) {
    const part = range();
    const isOneProcess = new Set(latestAxis()?.sessions.map(({ process_id }) => process_id)).size === 1;
    const entry = (/** @type {string[]} */ [name, title]) =>
      button(title, "", async () => {
        close();
        progress.textContent = "Downloading…";
        await download({ ...wanted, ...part, format: name }).catch(report);
        progress.textContent = "";
      });
    const scope = part
      ? `The ${format.duration(part.to_ns - part.from_ns)} in view, as`
      : "All sessions in one file, as";
    return [muted(scope), [...FORMATS, ...(isOneProcess ? [TRACY] : [])].map(entry)];
  }
  return [progress, menu("Download", entries, report)];
}
