import { rootCertificates } from "node:tls";
import { PODS } from "../../kube/resources.ts";
import { trustedAuthorities } from "../../support/trusted-authorities.ts";
import { type JsonObject, objectsAt, stringAt } from "../../values/json.ts";
import type { NodeImagesDeps } from "./deps.ts";

/** The controller's way out, which a scanner needs too. */
export interface Network {
  /** Items of a container's `env`. */
  readonly proxies: readonly JsonObject[];
  /** In PEM: the authorities that the controller trusts besides the public ones. */
  readonly authorities: string;
}

const VARIABLES = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].flatMap((name) => [name, name.toLowerCase()]);

/** The items of `env` that give a variable its value: itself, and those before it that it names as `$(NAME)`. */
function sourcesOf(name: string, env: readonly JsonObject[]): JsonObject[] {
  const index = env.findLastIndex((each) => each.name === name);
  const item = env[index];
  if (!item) return [];
  const named = [...(stringAt(item, "value") ?? "").matchAll(/\$\(([^)]+)\)/g)];
  return [...named.flatMap(([, other = ""]) => sourcesOf(other, env.slice(0, index))), item];
}

export async function networkOf(
  { client, names }: Pick<NodeImagesDeps, "client" | "names">,
  env: NodeJS.ProcessEnv = process.env,
): Promise<Network> {
  const set = VARIABLES.filter((name) => env[name]);
  // A proxy's login that comes from a Secret must not be written into the Pods.
  const pod = set.length > 0 && env.POD_NAME ? await client.find(PODS, names.namespace, env.POD_NAME) : undefined;
  const declared = objectsAt(objectsAt(pod, "spec", "containers")[0], "env");
  const itemsFor = (name: string): JsonObject[] => {
    const sources = sourcesOf(name, declared);
    // The kubelet expands `$(NAME)` in a value, and reads `$$` as `$`.
    return sources.some(({ valueFrom }) => valueFrom)
      ? sources
      : [{ name, value: (env[name] ?? "").split("$").join("$$") }];
  };
  const bare = (pem: string): string => pem.replace(/\s/g, "");
  const publicOnes = new Set(rootCertificates.map(bare));
  return {
    proxies: [...new Map(set.flatMap(itemsFor).map((item) => [item.name, item])).values()],
    authorities: trustedAuthorities(env)
      .filter((pem) => !publicOnes.has(bare(pem)))
      .join("\n"),
  };
}
