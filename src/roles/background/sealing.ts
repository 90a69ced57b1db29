import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { retryOnConflict } from "../../kube/errors.ts";
import { SECRETS } from "../../kube/resources.ts";
import type { JsonObject } from "../../values/json.ts";
import { objectAt, stringAt } from "../../values/json.ts";
import { parseJson, stringifyJson } from "../../values/json-text.ts";
import type { BackgroundDeps } from "./deps.ts";

// Whoever may read UpdateRequests must not learn Secrets from them. The key is itself a Secret of the installation.

const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export type Keeper = Pick<BackgroundDeps, "client" | "names">;

/** Read each time, so that replicas agree at once if the Secret is ever replaced. */
async function readKey({ client, names }: Keeper): Promise<Buffer | undefined> {
  const secret = await client.find(SECRETS, names.namespace, names.requestKey, { urgent: true });
  return secret && Buffer.from(stringAt(secret, "data", "key") ?? "", "base64");
}

function ensureKey(keeper: Keeper): Promise<Buffer> {
  const { client, names } = keeper;
  return retryOnConflict(async () => {
    const stored = await readKey(keeper);
    if (stored?.length === KEY_BYTES) return stored;
    if (stored)
      throw new Error(
        `the Secret ${names.namespace}/${names.requestKey} holds no key of ${KEY_BYTES} bytes: delete it, and a new one is made`,
      );
    const key = randomBytes(KEY_BYTES);
    const metadata = { namespace: names.namespace, name: names.requestKey, labels: names.managedLabels };
    await client.create(
      SECRETS,
      { apiVersion: "v1", kind: "Secret", metadata, immutable: true, data: { key: key.toString("base64") } },
      { urgent: true },
    );
    return key;
  });
}

/** `purpose` must be given again to open it, so that it cannot be moved to another policy's request. */
export async function seal(keeper: Keeper, value: JsonObject, purpose: string): Promise<string> {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, await ensureKey(keeper), nonce).setAAD(Buffer.from(purpose));
  const body = Buffer.concat([cipher.update(stringifyJson(value)), cipher.final()]);
  return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString("base64");
}

/** Gives nothing where the key has been lost, or the text was altered. */
export async function unseal(keeper: Keeper, text: string, purpose: string): Promise<JsonObject | undefined> {
  const [key, bytes] = [await readKey(keeper), Buffer.from(text, "base64")];
  if (!key) return undefined;
  try {
    const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(purpose)).setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    const body = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
    return objectAt(parseJson(body.toString()));
  } catch {
    return undefined;
  }
}
