// What an empty list says: how to send the first session.

import { access, projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ROOT, param } from "../lib/url.js";
import { canUpload } from "./upload-form.js";

export function firstSteps() {
  // Only a project that exists goes into a command, since anyone can write a URL.
  const project = projectsWith("read").find((name) => name === param("project"));
  const token = access.token_required ? ' -H "Authorization: Bearer $TRACEDOCK_TOKEN"' : "";
  const server = ROOT.href.replace(/\/$/, "");
  const target = project ? `"${server}/api/v1/uploads/trace.json?project=${project}"` : `${server}/api/v1/uploads/`;
  const settings = `TRACEDOCK_URL=${server}${project ? ` TRACEDOCK_PROJECT=${project}` : ""}`;
  const canDrop = canUpload();
  return h(
    "div",
    { class: "card" },
    h("h1", {}, project ? `No sessions yet in ${project}` : "No sessions yet"),
    access.token_required && [
      h("p", {}, "Sending needs a token with the scope ingest:"),
      h("pre", {}, "export TRACEDOCK_TOKEN=…"),
    ],
    h("p", {}, canDrop ? "Drop a trace or a profile on this page, or send one:" : "Send a trace or a profile:"),
    h("pre", {}, `curl${token} -T trace.json ${target}`),
    h("p", {}, "Or capture a program that is built with Tracy, or that writes a profile:"),
    h("pre", {}, `export ${settings}\ntracedock run -- ./tracy_program\ntracedock run --collect 'out/*' -- ./program`),
  );
}
