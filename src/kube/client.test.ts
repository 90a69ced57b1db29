import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { untilAborted } from "../support/timer.ts";
import { KubeClient, resourcePath } from "./client.ts";
import { findConnection } from "./connection.ts";
import { Informer } from "./informer.ts";
import { whileLeader } from "./leader-election.ts";
import { CONFIG_MAPS } from "./resources.ts";

/** A client of a scripted server, for the replies that a real one cannot be made to give on demand. */
async function clientOf(answer, { credentials = async () => ({ headers: {} }), ...options } = {}) {
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    const [status, reply, headers] =
      (await answer(new URL(request.url, "http://x"), request, body && JSON.parse(body))) ?? [];
    if (status) response.writeHead(status, headers).end(`${JSON.stringify(reply)}\n`);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const client = new KubeClient(
    { server: new URL(`http://127.0.0.1:${server.address().port}`), namespace: "", credentials },
    options,
  );
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    client.close();
    server.close().closeAllConnections();
  });
  return { client, stop };
}

const item = (name, resourceVersion = "1") => ({ metadata: { name, uid: name, resourceVersion, managedFields: [] } });
const soon = (check) => vi.waitFor(check, { timeout: 30_000 });

test("it waits as Retry-After says, and takes a new token after a 401", async () => {
  const seen = [];
  let issued = 0;
  const replies = [
    [401, {}],
    [429, {}, { "retry-after": "0" }],
    [200, item("a")],
  ];
  const { client } = await clientOf((_url, request) => replies[seen.push(request.headers.authorization) - 1], {
    credentials: async () => ({ headers: { authorization: `token ${++issued}` } }),
  });
  expect(await client.get(CONFIG_MAPS, "ns", "a")).toMatchObject({ metadata: { name: "a" } });
  expect(seen).toEqual(["token 1", "token 2", "token 2"]);
});

test("a request that gets no answer times out, and a read-only client sends no write", async () => {
  const { client } = await clientOf(() => undefined, { readOnly: true });
  await expect(client.get(CONFIG_MAPS, "ns", "a", { timeoutMs: 20 })).rejects.toThrow("no answer");
  await expect(client.delete(CONFIG_MAPS, "ns", "a")).rejects.toThrow("only reads");
});

test.each(["", ".", "..", "a/b", "%2e"])("the name %j leads to no path", (name) => {
  expect(() => resourcePath(CONFIG_MAPS, "ns", name)).toThrow("not a valid name");
});

test("after 410 Gone an informer lists again, page by page, and tells of what it missed", async () => {
  let lists = 0;
  const { client, stop } = await clientOf(({ searchParams }) => {
    if (searchParams.has("watch")) return lists === 1 ? [200, { type: "ERROR", object: { code: 410 } }] : undefined;
    if (searchParams.has("continue"))
      return [200, { metadata: { resourceVersion: "9" }, items: [item("changed", String(lists))] }];
    return [
      200,
      { metadata: { continue: "more" }, items: ++lists === 1 ? [item("same"), item("deleted")] : [item("same")] },
    ];
  });
  const changes = [];
  const informer = new Informer(client, CONFIG_MAPS, { onError: (error) => changes.push(error) });
  informer.onChange((object, old) =>
    changes.push(`${old ? "-" : ""}${object ? "+" : ""}${(object ?? old).metadata.name}`),
  );
  informer.start(stop.signal);
  await soon(() => expect(changes).toEqual(["+same", "+deleted", "+changed", "-deleted", "-+changed"]));
  expect(informer.get("", "same")).toEqual({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "same", uid: "same", resourceVersion: "1" },
  });
});

/** A server with one Lease, which `takeAway` gives to another. */
async function leaseServer() {
  let lease: { metadata: { resourceVersion: string } } | undefined;
  let version = 0;
  const store = (next) => {
    lease = { ...next, metadata: { ...next.metadata, resourceVersion: String(++version) } };
  };
  const methods = [];
  const { client, stop } = await clientOf((_url, { method }, body) => {
    methods.push(method);
    if (method === "PUT" && body.metadata.resourceVersion !== lease.metadata.resourceVersion)
      return [409, { kind: "Status", reason: "Conflict" }];
    if (method === "POST" || method === "PUT") store(body);
    return lease ? [200, lease] : [404, { kind: "Status", reason: "NotFound", message: `leases "l" not found` }];
  });
  const options = { namespace: "ns", name: "l", labels: {}, leaseSeconds: 3, signal: stop.signal, onError() {} };
  return {
    client,
    stop,
    options,
    methods,
    takeAway: (spec) => store({ spec: { holderIdentity: "another", ...spec } }),
  };
}

test("a leader renews its Lease without reading it", async () => {
  const { client, stop, options, methods } = await leaseServer();
  const election = whileLeader(client, { ...options, leaseSeconds: 8 }, untilAborted);
  await soon(() => expect(methods).toContain("PUT"));
  stop.abort();
  await election;
  expect(methods.slice(0, 3)).toEqual(["GET", "POST", "PUT"]);
});

test("a leader stops working when another takes its Lease, and leads again once that has expired", async () => {
  const { client, stop, options, takeAway } = await leaseServer();
  const log = [];
  const election = whileLeader(client, options, async (term) => {
    if (log.push("leading") === 1) takeAway({ leaseDurationSeconds: 1 });
    await untilAborted(term);
    log.push("stopped");
  });
  await soon(() => expect(log).toEqual(["leading", "stopped", "leading"]));
  stop.abort();
  await election;
  expect(log.at(-1)).toBe("stopped");
});

test("a leader whose work does not stop with its term fails, rather than never stand again", async () => {
  const { client, stop, options, takeAway } = await leaseServer();
  const election = whileLeader(client, { ...options, stopMs: 10 }, () => new Promise(() => takeAway({})));
  await expect(election).rejects.toThrow("the work under the Lease l did not stop");
  stop.abort();
});

test("kubeconfig files merge with the first winning, and paths start from the file that names them", async () => {
  const folder = mkdtempSync(join(tmpdir(), "kubeconfig-"));
  const write = (name, text) => writeFileSync(join(folder, name), text) ?? join(folder, name);
  write("token", "from-file\n");
  const first = write("first", "current-context: c\nusers: [{name: u, user: {tokenFile: token}}]");
  const second = write(
    "second",
    "current-context: x\ncontexts: [{name: c, context: {cluster: k, user: u, namespace: n}}]\nclusters: [{name: k, cluster: {server: 'https://cluster.example'}}]\nusers: [{name: u, user: {token: other}}]",
  );
  const env = { KUBECONFIG: [first, join(folder, "absent"), second].join(delimiter) };
  const connection = findConnection({}, env);
  expect([connection.namespace, (await connection.credentials()).headers.authorization]).toEqual([
    "n",
    "Bearer from-file",
  ]);
  expect(() => findConnection({ context: "nope" }, env)).toThrow('no context named "nope"');
  expect(() => findConnection({ kubeconfig: write("bad", "a: [") })).toThrow(/bad: cannot read the kubeconfig/);
});

test("an exec plugin supplies the token", async () => {
  const credential = JSON.stringify({
    apiVersion: "client.authentication.k8s.io/v1",
    kind: "ExecCredential",
    status: { token: "from-plugin" },
  });
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: process.execPath,
    args: ["-p", JSON.stringify(credential)],
  };
  const kubeconfig = join(mkdtempSync(join(tmpdir(), "kubeconfig-")), "config");
  const named = (section, fields) => [{ name: "x", [section]: fields }];
  const config = {
    "current-context": "x",
    contexts: named("context", { cluster: "x", user: "x" }),
    clusters: named("cluster", { server: "https://cluster.example" }),
    users: named("user", { exec }),
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  expect((await findConnection({ kubeconfig }).credentials()).headers.authorization).toBe("Bearer from-plugin");
});

test("G26: pages of large objects are bounded in bytes, and grow again among small ones", async () => {
  const sizes = [...Array(300).fill(10), ...Array(40).fill(500_000), 7_000_000, ...Array(2000).fill(10)];
  const { client } = await clientOf(({ searchParams }) => {
    const from = Number(searchParams.get("continue"));
    const to = Math.min(sizes.length, from + Number(searchParams.get("limit")));
    const items = sizes.slice(from, to).map((size, at) => ({ ...item(`c${from + at}`), data: "x".repeat(size) }));
    return [200, { metadata: { continue: to < sizes.length ? String(to) : "" }, items }];
  });
  const pages = [];
  for await (const { items } of client.pages(CONFIG_MAPS)) pages.push(items);
  expect(pages.flat().map(({ metadata }) => metadata.name)).toEqual(sizes.map((_, at) => `c${at}`));
  expect(pages.filter((items) => items.length > 1 && JSON.stringify(items).length > 6 * 2 ** 20)).toHaveLength(0);
  expect(pages.at(-2)).toHaveLength(500);
});

test("a meter can hold up a reply, or refuse it", async () => {
  const { client } = await clientOf(() => [200, { data: "x".repeat(1_000_000) }]);
  let [waits, overlaps, bytes] = [0, 0, 0];
  const slow = async (count) => {
    bytes += count;
    overlaps += waits++;
    await new Promise((resolve) => setImmediate(resolve));
    waits--;
  };
  expect((await client.get(CONFIG_MAPS, "ns", "a", { meter: slow })).data).toHaveLength(1_000_000);
  expect([overlaps, bytes]).toEqual([0, 1_000_012]);
  const refuse = (count) => {
    if (count > 0) throw new Error("no room");
  };
  await expect(client.get(CONFIG_MAPS, "ns", "a", { meter: refuse })).rejects.toThrow("no room");
});
