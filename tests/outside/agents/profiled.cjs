// Burns CPU under Pyroscope's SDK until it is killed. Arguments: the server's URL and a token.
const pyroscope = require("@pyroscope/nodejs");

const [serverAddress, authToken] = process.argv.slice(2);
pyroscope.init({
  appName: "node-app",
  serverAddress,
  authToken,
  tags: { env: "ci" },
  flushIntervalMs: 1000,
  wall: { collectCpuTime: true },
});
pyroscope.start();

function burn() {
  let sum = 0;
  for (let index = 0; index < 2e7; index++) sum += Math.sqrt(index);
  return sum;
}
setInterval(() => pyroscope.wrapWithLabels({ phase: "hot" }, burn), 20);
