import http, { type ClientRequest } from "node:http";
import https from "node:https";
import { isIPv6, type Socket } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { lazy } from "../values/bounded-cache.ts";
import { type ProxyRule, proxyRule } from "./proxy.ts";
import { explainDistrust, trustedAuthorities } from "./trusted-authorities.ts";
import { connectByProxy, isSocks, proxyHeaders } from "./tunnel.ts";

export interface AgentSettings extends https.AgentOptions {
  /** Left out, the environment decides. */
  readonly proxyFor?: ProxyRule;
  /** Rejects to keep a host from being asked of a proxy. */
  readonly checkProxied?: (target: URL) => Promise<void>;
}

type Options = https.RequestOptions & { readonly secureContext?: SecureContext; readonly socket?: Socket };

/** The two methods by which Node lets an agent choose the way. Its types leave them out. */
interface Hooks {
  addRequest(request: ClientRequest, options: Options): void;
  createConnection(options: Options, done?: (error: unknown, socket?: Socket) => void): Socket | undefined;
}

const authorities = lazy(() => trustedAuthorities());
/** Shared, since it takes tens of milliseconds to build. */
const sharedTrust = lazy(() => createSecureContext({ ca: authorities() }));

type Identity = Pick<Options, "ca" | "cert" | "key">;

/** Gives connections their context, which is made once for as long as the certificates and the key stay the same. */
function contextSharer(): (options: Options) => Options {
  let latest: { readonly identity: Identity; readonly secureContext: SecureContext } | undefined;
  return (options) => {
    const { ca, cert, key } = options;
    const usesSystem = !ca && options.rejectUnauthorized !== false;
    if (usesSystem && !cert) return { ...options, secureContext: sharedTrust() };
    const identity = { ca: usesSystem ? authorities() : ca, cert, key };
    if (!latest || !isDeepStrictEqual(latest.identity, identity))
      latest = { identity, secureContext: createSecureContext(identity) };
    return { ...options, secureContext: latest.secureContext };
  };
}

/** A pool of connections that honours the proxy variables, and trusts the system's authorities unless given a `ca`. */
export function createAgent(protocol: string, settings: AgentSettings = {}): http.Agent {
  const { proxyFor = proxyRule(), checkProxied, ...pool } = settings;
  const isTls = protocol === "https:";
  const agent = (isTls ? new https.Agent(pool) : new http.Agent(pool)) as http.Agent & Hooks;
  const [connect, addRequest] = [agent.createConnection.bind(agent), agent.addRequest.bind(agent)] as [
    Hooks["createConnection"],
    Hooks["addRequest"],
  ];
  const withTrust = contextSharer();
  const targetOf = ({ host, port }: Options): URL =>
    new URL(`${protocol}//${isIPv6(host ?? "") ? `[${host}]` : host}:${port}`);

  async function open(options: Options): Promise<Socket | undefined> {
    const target = targetOf(options);
    const proxy = proxyFor(target);
    const trusting = isTls ? withTrust(options) : options;
    const secure = (way: Options): Socket | undefined =>
      explainDistrust(connect(way), target.host, Boolean(options.ca));
    if (!proxy) return isTls ? secure(trusting) : connect(options);
    await checkProxied?.(target);
    const socket = await connectByProxy(proxy, target, sharedTrust);
    try {
      return isTls ? secure({ ...trusting, socket }) : socket;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  const hooks: Hooks = {
    createConnection(options, done) {
      open(options).then((socket) => done?.(null, socket), done);
      return undefined;
    },
    addRequest(request, options) {
      const proxy = isTls ? undefined : proxyFor(targetOf(options));
      if (proxy && !isSocks(proxy)) {
        request.path = `${targetOf(options).origin}${request.path}`;
        for (const [name, value] of Object.entries(proxyHeaders(proxy))) request.setHeader(name, value);
      }
      addRequest(request, options);
    },
  };
  return Object.assign(agent, hooks);
}

/** For a library that asks for an agent by URL. */
export function agentsByProtocol(): (url: URL) => http.Agent {
  const [plain, secure] = [createAgent("http:"), createAgent("https:")];
  return ({ protocol }) => (protocol === "https:" ? secure : plain);
}

/** A request that is aborted while it waits for a proxy reports nothing until it has its connection. */
export function rejectOnAbort(
  request: ClientRequest,
  signal: AbortSignal | undefined,
  reject: (reason: unknown) => void,
): void {
  if (!signal || request.reusedSocket) return;
  const abort = (): void => reject(signal.reason);
  const forget = (): void => signal.removeEventListener("abort", abort);
  signal.addEventListener("abort", abort, { once: true });
  request.once("socket", forget).once("close", forget);
}
