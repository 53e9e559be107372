// Starts the system's browsers, headless and unable to reach anything but loopback.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

/** Unlike `import`, `require` looks in NODE_PATH. */
const require = createRequire(import.meta.url);

/** @param {string} program */
const find = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();

export function launchChromium() {
  /** @type {typeof import("playwright-core")} */
  const { chromium } = require("playwright-core");
  return chromium.launch({
    executablePath: find("chromium"),
    // Playwright turns off background networking itself. With no name resolved, nothing else can leave loopback.
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2",
    ],
  });
}

/** Playwright needs a patched or a newer Firefox, and Puppeteer drives the system's own. */
export function launchFirefox() {
  /** @type {typeof import("puppeteer-core")} */
  const puppeteer = require("puppeteer-core");
  return puppeteer.launch({
    browser: "firefox",
    defaultViewport: { width: 1280, height: 800 },
    executablePath: find("firefox-esr"),
    extraPrefsFirefox: {
      "datareporting.policy.dataSubmissionEnabled": false,
      "toolkit.telemetry.enabled": false,
      "network.dns.disabled": true,
      // Loopback never goes through a proxy, and all else goes to this port, where nothing listens.
      "network.proxy.type": 1,
      "network.proxy.socks": "127.0.0.1",
      "network.proxy.socks_port": 1,
      "network.proxy.failover_direct": false,
      "network.proxy.allow_bypass": false,
    },
  });
}
