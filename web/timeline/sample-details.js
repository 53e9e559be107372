// What the panel under the timeline says of a stretch of samples.

import { h } from "../lib/dom.js";
import { MAX_NODES } from "../lib/flame.js";
import * as format from "../lib/format.js";
import { viewHref } from "../lib/url.js";
import { emptyNote, facts, link, section } from "../lib/widgets.js";
import { callStack } from "../session/stack.js";
import { panelLeads } from "./details.js";
import { NO_TRACK } from "./session-source.js";
import { noneAt } from "./spans.js";

/** @import { Choice } from "./scene.js" */
/** @import { Describer, Description } from "./selection.js" */

/** The stack that costs most, leaf first, and its cost. @param {SessionAnswer<"flamegraph">["items"]} nodes */
function costliestStack(nodes) {
  const leaves = nodes.filter(({ folded, parent, self }) => !folded && parent !== null && self !== 0);
  const [leaf] = leaves.sort((a, b) => b.self - a.self);
  const frames = [];
  // The root stands for the whole graph, and is no frame.
  for (let node = leaf; node && node.parent !== null; node = nodes[node.parent]) frames.push(node);
  return { frames, cost: leaf?.self ?? 0 };
}

/** Only the timeline of one session has these. @param {Describer} describer @param {Choice} choice @returns {Promise<Description>} */
export async function describeSamples(describer, { track, start_ns, duration_ns }) {
  const { scene } = describer;
  const [member] = scene.outline.members;
  const { get, session } = member;
  const lane = scene.lanes.find("samples", track ?? NO_TRACK);
  const none = { content: emptyNote(noneAt("sample", track, start_ns)) };
  if (lane?.kind !== "samples") return none;
  const scope = { track, metric: lane.metric, from_ns: start_ns, to_ns: start_ns + (duration_ns ?? 0) + 1 };
  const [graph, tile] = await Promise.all([
    get("flamegraph", { ...scope, max_nodes: MAX_NODES }),
    get("timeline/samples", { ...scope, width: 1 }),
  ]);
  const count = tile.items.flatMap(({ columns }) => columns).reduce((sum, column) => sum + column.count, 0);
  if (count === 0) return none;
  const { frames, cost } = costliestStack(graph.items);
  const [leaf] = frames;
  const content = [
    section(
      format.plural(count, "sample"),
      facts([
        ["Start", format.offset(start_ns, 1)],
        ["Over", Boolean(duration_ns) && format.duration(duration_ns)],
        // No filter can ask for only the samples that name no thread.
        ["Track", track ?? (tile.items.length > 1 && "All")],
        [
          graph.kind === "snapshot" ? `${graph.metric}, latest` : graph.metric,
          graph.total !== count && format.quantity(graph.total, graph.unit),
        ],
      ]),
      h("p", {}, link(viewHref("flame", scope), "Flame graph of this stretch")),
    ),
    leaf &&
      section(
        cost === graph.total ? "Call stack" : `Costliest call stack, with ${format.percent(cost / graph.total)}`,
        panelLeads(describer, session, { name: leaf.name, kind: "function", file: leaf.file, metric: lane.metric }),
        callStack(member, frames),
      ),
  ];
  return { content };
}
