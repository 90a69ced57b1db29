import { rootCertificates } from "node:tls";
import { PODS } from "../../kube/resources.ts";
import { trustedAuthorities } from "../../support/trusted-authorities.ts";
import { type JsonObject, objectsAt } from "../../values/json.ts";
import type { NodeImagesDeps } from "./deps.ts";

/** The controller's way out, which a scanner needs too. */
export interface Network {
  /** Items of a container's `env`. */
  readonly proxies: readonly JsonObject[];
  /** In PEM: the authorities that the controller trusts besides the public ones. */
  readonly authorities: string;
}

const VARIABLES = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].flatMap((name) => [name, name.toLowerCase()]);

export async function networkOf(
  { client, names }: Pick<NodeImagesDeps, "client" | "names">,
  env: NodeJS.ProcessEnv = process.env,
): Promise<Network> {
  const set = VARIABLES.filter((name) => env[name]);
  // A proxy's login that comes from a Secret must not be written into the Pods.
  const pod = set.length > 0 && env.POD_NAME ? await client.find(PODS, names.namespace, env.POD_NAME) : undefined;
  const declared = objectsAt(objectsAt(pod, "spec", "containers")[0], "env").filter(({ valueFrom }) => valueFrom);
  const bare = (pem: string): string => pem.replace(/\s/g, "");
  const publicOnes = new Set(rootCertificates.map(bare));
  return {
    // The kubelet expands `$(NAME)` in a value, and reads `$$` as `$`.
    proxies: set.map(
      (name) => declared.find((each) => each.name === name) ?? { name, value: (env[name] ?? "").split("$").join("$$") },
    ),
    authorities: trustedAuthorities(env)
      .filter((pem) => !publicOnes.has(bare(pem)))
      .join("\n"),
  };
}
