import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { output } from "../../support/process.ts";
import { program } from "../../support/programs.ts";
import { NODE_ADDRESS } from "./containerd.ts";

export const MIRROR = "mirror.test";

/** Writes `NAME.crt`, which signs itself, and `NAME.key`. Gives their paths. */
export async function selfSigned(folder: string, name: string, subject: string): Promise<[string, string]> {
  const [cert, key] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
  await output(program("openssl"), [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" "),
    ...["-subj", subject, "-addext", `subjectAltName=DNS:${name}`, "-out", cert, "-keyout", key],
  ]);
  return [cert, key];
}

export interface WayOut {
  readonly proxy: string;
  /** In PEM. */
  readonly authority: string;
  /** Each as the client's name and the path. */
  readonly requests: readonly string[];
}

/** Puts a registry on loopback under a private authority, at a name that only a proxy on the node's address knows. */
export async function startWayOut(folder: string, registryHost: string, signal: AbortSignal): Promise<WayOut> {
  const [cert, key] = (await selfSigned(folder, MIRROR, `/CN=${MIRROR}`)).map((path) => readFileSync(path, "utf8"));
  const requests: string[] = [];
  const mirror = createTlsServer({ cert, key }, (asked, reply) => {
    const { method, url, headers } = asked;
    requests.push(`${headers["user-agent"]} ${url}`);
    const passed = request(`http://${registryHost}${url}`, { method, headers }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    asked.pipe(passed.on("error", () => reply.destroy()));
  });
  const proxy = createServer().on("connect", ({ url }, socket) => {
    socket.on("error", () => {});
    if (url !== `${MIRROR}:443`) return void socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    mirror.emit("connection", socket);
  });
  await once(proxy.listen({ host: NODE_ADDRESS, port: 0, signal }).unref(), "listening");
  return { proxy: `http://${NODE_ADDRESS}:${(proxy.address() as AddressInfo).port}`, authority: cert ?? "", requests };
}
