import { once } from "node:events";
import net from "node:net";
import { text } from "node:stream/consumers";
import { setImmediate as nextTurn, setTimeout as pause } from "node:timers/promises";
import { connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { Metrics } from "../../cluster/metrics/registry.ts";
import { createLogger, SILENT } from "../../support/logger.ts";
import { issueAuthority, issueServing } from "./issue.ts";
import { Router, TlsServer } from "./server.ts";

const lifetime = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 600_000) };
const authority = await issueAuthority("test", lifetime, "ECDSA");

async function serve(limits) {
  const cluster = { log: createLogger({ loggingFormat: "json", v: SILENT }), metrics: new Metrics() };
  const router = new Router(cluster, { maxRequestBytes: 1000, maxConcurrentRequests: 100, ...limits });
  router.route("echo", (_path, body) => ({ status: 200, body }));
  router.route("slow", (_path, body) => pause(50, { status: 200, body }));
  router.route("broken", () => pause(20).then(() => Promise.reject(new Error("broken"))));
  const server = new TlsServer(router);
  server.use(await issueServing(authority, ["127.0.0.1"], lifetime, "ECDSA"));
  const port = await server.listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  return port;
}

/** Callers share the server's event loop, so all that they write in one go arrives in one turn. */
async function callers(count, port) {
  const sockets = Array.from({ length: count }, () => connect({ host: "127.0.0.1", port, ca: authority.cert }));
  await Promise.all(sockets.map((socket) => once(socket, "session")));
  // That event comes from within a read, where a write would corrupt the stream.
  await nextTurn();
  return sockets;
}

const post = (body) =>
  `POST /echo HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
const bodyOf = async (socket) => (await text(socket)).split("\r\n\r\n")[1];

test.each([
  ["more requests than may be in progress", { maxConcurrentRequests: 6 }],
  ["more bytes than may be in memory", { maxRequestBytes: 10 }],
])("a burst of quick requests is answered whole: %s", async (_name, limits) => {
  const sockets = await callers(20, await serve(limits));
  const bodies = sockets.map((_, index) => `number ${index}`);
  for (const [index, socket] of sockets.entries()) socket.write(post(bodies[index]));
  expect(await Promise.all(sockets.map(bodyOf))).toEqual(bodies);
});

test("a caller whose request arrives together with the end of its side is answered", async () => {
  const port = await serve({});
  let held: Buffer[] | undefined;
  const relay = net.createServer({ allowHalfOpen: true }, (near) => {
    const far = net.connect(port, "127.0.0.1");
    far.pipe(near);
    near.on("data", (chunk) => (held ? held.push(chunk) : far.write(chunk)));
    near.on("end", () => far.end(Buffer.concat(held)));
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void relay.close());
  const [socket] = await callers(1, relay.address().port);
  held = [];
  expect(await bodyOf(socket.end(post("last words")))).toBe("last words");
});

const head = (path, framing) => `POST /${path} HTTP/1.1\r\nHost: x\r\n${framing}\r\n\r\n`;

test.each([
  ["unfinished", `${head("echo", "Content-Length: 900")}{}`],
  ["failing", `${head("broken", "Content-Length: 2")}{}`],
  ["too large", `${head("echo", "Transfer-Encoding: chunked")}7d0\r\n${"x".repeat(2000)}\r\n0\r\n\r\n`],
])("a request that waits behind another on a lost connection gives back its place: %s", async (_name, second) => {
  const port = await serve({ maxConcurrentRequests: 2 });
  const [lost] = await callers(1, port);
  lost.write(`${head("slow", "Content-Length: 2")}{}${second}`, () => setImmediate(() => lost.destroy()));
  await pause(100);
  const askTwice = async () =>
    Promise.all(
      (await callers(2, port)).map((socket) => socket.write(post("ok").replace("echo", "slow")) && bodyOf(socket)),
    );
  await expect.poll(askTwice).toEqual(["ok", "ok"]);
});
