import { createHash } from "node:crypto";
import { hasStatus } from "../../kube/errors.ts";
import { SECRETS } from "../../kube/resources.ts";
import { CloudIdentity } from "../../lookups/registry/clouds/identity.ts";
import { authsOfSecret } from "../../lookups/registry/credentials.ts";
import { Keychain } from "../../lookups/registry/keychain.ts";
import { Repository } from "../../lookups/registry/repository.ts";
import type { RegistrySettings } from "../../lookups/registry/settings.ts";
import { parseScannerConfig } from "../../node-agent/scanner-config.ts";
import { HttpClient } from "../../support/http.ts";
import { messageOf } from "../../values/errors.ts";
import { formatImageReference, parseImageReference, resolveImageReference } from "../../values/image-reference.ts";
import type { ImagesConfig, ScannerSettings } from "./config.ts";
import type { NodeImagesDeps } from "./deps.ts";
import type { Sharing } from "./plan.ts";

type Deps = Pick<NodeImagesDeps, "client" | "names">;

export interface DatabaseSettings extends RegistrySettings {
  readonly image: string;
  readonly pullSecrets: readonly string[];
  readonly httpBlocklist: readonly string[];
}

/** Trivy's own, in its order. */
const DEFAULT_REPOSITORIES = "mirror.gcr.io/aquasec/trivy-db,ghcr.io/aquasecurity/trivy-db";
/** The version of the database's schema, which Trivy takes where no tag is written. */
const DEFAULT_TAG = "2";
const TIMEOUT_MS = 15_000;

/** Gives the first of the repositories that answers, pinned to its present digest. */
async function findDatabase(
  { client, names }: Deps,
  settings: DatabaseSettings,
  repositories: string,
  secretNames: readonly string[],
): Promise<string> {
  const http = new HttpClient(settings.httpBlocklist);
  const keychain = new Keychain(settings, new CloudIdentity(http));
  const secrets = await Promise.all(
    secretNames.map((name) =>
      client.find(SECRETS, names.namespace, name).catch((error: unknown) => {
        // The database may well be public.
        if (!hasStatus(error, 403)) throw error;
        return undefined;
      }),
    ),
  );
  const problems: string[] = [];
  for (const text of repositories.split(",")) {
    try {
      const written = parseImageReference(text.trim());
      if (!written) throw new Error(`"${text}" is not a repository`);
      const { registry, path, tag, digest } = resolveImageReference({ ...written, tag: written.tag || DEFAULT_TAG });
      const asker = { credentials: undefined, confinedTo: undefined };
      const repository = new Repository(registry, path, {
        client: http,
        findLogin: await keychain.for(registry, path, secrets.map(authsOfSecret), asker),
        isInsecure: settings.allowInsecureRegistry === true,
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const manifest = await repository.requiredManifest(digest || tag);
      return formatImageReference({ registry, path, tag: "", digest: manifest.digest });
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  throw new Error(problems.join("; "));
}

/** Rejects if the database's digest cannot be learned. */
export async function findSharing(
  deps: Deps,
  settings: DatabaseSettings,
  config: Pick<ImagesConfig, "pullSecrets">,
  scanner: ScannerSettings,
): Promise<Sharing> {
  const { cacheDir, dbRepo, totalMs, perImageMs, deleteFailedImages, ...deciding } = parseScannerConfig(scanner.config);
  const secrets = [...new Set([...config.pullSecrets, ...settings.pullSecrets])];
  const database = await findDatabase(deps, settings, dbRepo || DEFAULT_REPOSITORIES, secrets);
  // Keelson's image fixes the version of Trivy.
  const parts = [database.slice(database.indexOf("@")), deciding, settings.image];
  return { database, key: createHash("sha256").update(JSON.stringify(parts)).digest("hex") };
}
