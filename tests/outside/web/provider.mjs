// The real oidc-provider, with a login form of our own and a route by which a test makes it misbehave.
//
// It prints its URL, reads the client's redirect URI from standard input, and prints "ready". An account is any name:
// NAME has the verified address NAME@example.com. The address and the groups are only in userinfo.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

/** Unlike `import`, `require` looks in NODE_PATH. */
const { default: Provider } = await import(createRequire(import.meta.url).resolve("oidc-provider"));
const [client_id, client_secret] = process.argv.slice(2);
/** @type {Record<string, string[]>} */
const GROUPS = { editor: ["web"] };

const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const server = createServer();
// Another address than the server's, so that the browser takes the provider for another site.
await once(server.listen(0, "127.0.0.2"), "listening");
const issuer = `http://127.0.0.2:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
console.log(issuer);
const [redirectUri] = await once(createInterface(process.stdin), "line");

/** @type {{claims?: object, hasWrongKey?: boolean, rotatesKey?: boolean, isDown?: boolean}} */
let behaviour = {};
let provider = newProvider();

/** It has a new signing key. */
function newProvider() {
  const key = newKey();
  const made = new Provider(issuer, {
    clients: [{ client_id, client_secret, redirect_uris: [redirectUri] }],
    jwks: { keys: [{ ...key.export({ format: "jwk" }), kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    pkce: { required: () => true },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    // Its own forms load a font from another host.
    features: { devInteractions: { enabled: false } },
    findAccount: (/** @type {unknown} */ _, /** @type {string} */ sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: GROUPS[sub] ?? [] }),
    }),
  });
  made.use(async (/** @type {{body?: {id_token?: string}}} */ context, /** @type {() => Promise<void>} */ next) => {
    await next();
    if (context.body?.id_token && (behaviour.claims || behaviour.hasWrongKey)) {
      context.body.id_token = altered(context.body.id_token, behaviour.hasWrongKey ? newKey() : key);
    }
  });
  return made;
}

/** @param {string} token @param {import("node:crypto").KeyObject} key */
function altered(token, key) {
  const [header, payload] = token.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url").toString()), ...behaviour.claims };
  const message = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
  return `${message}.${sign("sha256", Buffer.from(message), key).toString("base64url")}`;
}

server.on("request", async (request, response) => {
  const url = new URL(request.url ?? "", issuer);
  const accountId = url.searchParams.get("account");
  if (url.pathname === "/behaviour") {
    behaviour = /** @type {typeof behaviour} */ (await json(request));
    if (behaviour.rotatesKey) provider = newProvider();
    response.end();
  } else if (behaviour.isDown) {
    request.socket.destroy();
  } else if (!url.pathname.startsWith("/interaction/")) {
    provider.callback()(request, response);
  } else if (accountId === null) {
    response.setHeader("content-type", "text/html");
    response.end('<link rel="icon" href="data:,"><form><input name="account" aria-label="Account"></form>');
  } else {
    const grant = new provider.Grant({ accountId, clientId: client_id });
    grant.addOIDCScope((await provider.interactionDetails(request, response)).params.scope);
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  }
});
console.log("ready");
