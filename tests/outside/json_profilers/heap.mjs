// Makes heap profiles (`threads`, `pictures`), or adds up their sizes by function (`sizes FILE...`).
import { readFileSync, writeFileSync } from "node:fs";
import { Session } from "node:inspector";
import { argv } from "node:process";
import { Worker } from "node:worker_threads";

/** @type {object[]} */
const kept = [];
// Node writes its profile after this module has ended, and the rows must be alive then.
Object.assign(globalThis, { kept });

function keepRows() {
  for (let id = 0; id < 50000; id++) kept[kept.length] = { id, cells: [id, id] };
}

/**
 * @param {import("node:inspector").HeapProfiler.SamplingHeapProfileNode} node
 * @param {Map<string, number>} sizes
 */
function addSizes(node, sizes) {
  const name = node.callFrame.functionName || "(anonymous)";
  if (node.selfSize > 0 && name !== "(root)") sizes.set(name, (sizes.get(name) ?? 0) + node.selfSize);
  for (const child of node.children) addSizes(child, sizes);
}

const [task, ...files] = argv.slice(2);
if (task === "sizes") {
  const sizes = new Map();
  for (const file of files) addSizes(JSON.parse(readFileSync(file, "utf8")).head, sizes);
  console.log(JSON.stringify(Object.fromEntries(sizes)));
} else if (task === "pictures") {
  const session = new Session();
  session.connect();
  session.post("HeapProfiler.startSampling", { samplingInterval: 4096 });
  for (const name of ["early", "late"]) {
    keepRows();
    session.post("HeapProfiler.getSamplingProfile", (error, reply) => {
      if (error) throw error;
      writeFileSync(`${name}.heapprofile`, JSON.stringify(reply.profile));
    });
  }
} else {
  keepRows();
  if (task === "threads") new Worker(argv[1]);
}
