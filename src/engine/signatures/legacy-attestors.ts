import { messageOf } from "../../values/errors.ts";
import {
  booleanAt,
  isObject,
  type Json,
  type JsonObject,
  numberAt,
  objectAt,
  objectsAt,
  stringAt,
} from "../../values/json.ts";
import type { Site } from "../site.ts";
import { parseKmsReference } from "./kms-reference.ts";
import type { Attestor, Signer, Transparency, Verification } from "./query.ts";

const PEM_BLOCK = /-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----/g;

const REFERENCE_FORMS = "k8s://NAMESPACE/NAME, awskms://, gcpkms://, azurekms:// or hashivault://";

export const textAt = (value: Json | undefined, ...keys: readonly string[]): string => stringAt(value, ...keys) ?? "";

/** A key given as PEM text, as `k8s://namespace/name`, or by its name in a KMS. */
export function keySigner(key: string, hash: string): Signer {
  const reference = parseKmsReference(key);
  if (reference) return { kind: "kms", reference, hash };
  const [, namespace, name] = /^k8s:\/\/([^/]+)\/(.+)$/.exec(key.trim()) ?? [];
  if (namespace && name) return { kind: "secret", namespace, name, hash };
  if (key.trim() === "") throw new Error("the public key is empty");
  // The rest may be a secret in the wrong place, so only the scheme is quoted.
  const scheme = /^[\w-]{1,20}:\/+/.exec(key.trim())?.[0];
  if (scheme) throw new Error(`the key starts with ${scheme} where a reference has ${REFERENCE_FORMS}`);
  return { kind: "key", pem: key, hash };
}

export function checkKey(key: string, site: Site): void {
  try {
    if (key.trim() !== "" && !key.includes("{{")) keySigner(key, "");
  } catch (error) {
    site.error("invalid", `Invalid value: ${messageOf(error)}`);
  }
}

/** Finds the mistakes in a list of attestor sets that no variable can mend. */
export function checkAttestorSets(sets: readonly JsonObject[], site: Site): void {
  for (const [index, set] of sets.entries()) {
    const entries = objectsAt(set, "entries");
    if (entries.length === 0) site.at(index).error("invalid", "Invalid value: An entry is required");
    if ((numberAt(set, "count") ?? 0) > entries.length)
      site.at(index).error("invalid", "Invalid value: Count cannot exceed length of entries");
    for (const [position, entry] of entries.entries()) {
      const here = site.at(index, "entries", position);
      if (["keys", "certificates", "keyless", "attestor"].filter((key) => isObject(entry[key])).length !== 1) {
        here.error("invalid", "Invalid value: keys, certificates, keyless, or a nested attestor is required");
      }
      if (isObject(entry.attestor)) checkAttestorSets([entry.attestor], here.at("attestor"));
      for (const key of ["kms", "publicKeys"]) checkKey(textAt(entry, "keys", key), here.at("keys", key));
      const { keys, certificates } = entry;
      if (isObject(keys) && !keys.publicKeys && !keys.kms && !keys.secret)
        here.at("keys").error("invalid", "Invalid value: A public key, kms key or secret is required");
      if (isObject(certificates) && !certificates.cert && !certificates.certChain)
        here.at("certificates").error("invalid", "Invalid value: cert or certChain required");
    }
  }
}

/** The attestor sets of a `verifyImages` entry, with its deprecated `key`, `subject` and `issuer` as one more. */
export function attestorSetsOf(entry: JsonObject): JsonObject[] {
  const { key, issuer = "", subject = "", roots = "", additionalExtensions = {} } = entry;
  const old: JsonObject | undefined = key
    ? { keys: { publicKeys: key } }
    : issuer || subject
      ? { keyless: { issuer, subject, roots, additionalExtensions } }
      : undefined;
  return [...objectsAt(entry, "attestors"), ...(old ? [{ entries: [old] }] : [])];
}

export function transparencyOf(block: JsonObject | undefined): Transparency {
  return {
    ignoreTlog: booleanAt(block, "rekor", "ignoreTlog") ?? false,
    ignoreSct: booleanAt(block, "ctlog", "ignoreSCT") ?? false,
    rekorKey: textAt(block, "rekor", "pubkey"),
    ctLogKey: textAt(block, "ctlog", "pubkey"),
    tsaChain: textAt(block, "ctlog", "tsaCertChain"),
  };
}

export function signerOf(entry: JsonObject, owner: JsonObject): Signer {
  const { keys, certificates, keyless } = entry;
  const named = [textAt(entry, "signatureAlgorithm"), textAt(keys, "signatureAlgorithm")];
  const hash = named.find((name) => name !== "" && name !== "sha256") ?? "sha256";
  if (owner.type === "Notary")
    return { kind: "notary", certs: `${textAt(certificates, "cert")}\n${textAt(certificates, "certChain")}` };
  if (certificates)
    return { kind: "certificate", cert: textAt(certificates, "cert"), chain: textAt(certificates, "certChain"), hash };
  if (keyless) {
    const [issuer = "", issuerRegExp = "", subject = "", subjectRegExp = ""] = [
      "issuer",
      "issuerRegExp",
      "subject",
      "subjectRegExp",
    ].map((key) => textAt(keyless, key));
    return {
      kind: "keyless",
      roots: textAt(keyless, "roots"),
      identities: [{ issuer, issuerRegExp, subject, subjectRegExp }],
      extensions: objectAt(keyless, "additionalExtensions") ?? {},
    };
  }
  const key = textAt(keys, "publicKeys") || textAt(keys, "kms");
  return key || !objectAt(keys, "secret")
    ? keySigner(key, hash)
    : { kind: "secret", namespace: textAt(keys, "secret", "namespace"), name: textAt(keys, "secret", "name"), hash };
}

/** Each key of a `publicKeys` counts as an entry of its own. */
export function expandKeys(entry: JsonObject): JsonObject[] {
  const keys = textAt(entry, "keys", "publicKeys").match(PEM_BLOCK) ?? [];
  return keys.length > 1
    ? keys.map((publicKeys) => ({ ...entry, keys: { ...objectAt(entry, "keys"), publicKeys } }))
    : [entry];
}

function checkSet(
  set: JsonObject,
  path: string,
  owner: JsonObject,
  check: (attestor: Attestor) => Verification,
): Verification {
  const entries = objectsAt(set, "entries").flatMap(expandKeys);
  let missing = numberAt(set, "count") || entries.length;
  const payloads: Json[] = [];
  const problems: string[] = [];
  for (const [index, entry] of entries.entries()) {
    const here = `${path}.entries[${index}]`;
    const kind = ["keys", "certificates", "keyless"].find((key) => isObject(entry[key]));
    const outcome = isObject(entry.attestor)
      ? checkSet(entry.attestor, `${here}.attestor`, owner, check)
      : check({
          signer: signerOf(entry, owner),
          transparency: transparencyOf(objectAt(entry, kind ?? "")),
          annotations: { ...objectAt(owner, "annotations"), ...objectAt(entry, "annotations") },
          repository: textAt(entry, "repository") || textAt(owner, "repository"),
          acceptsAnyBundle: owner.type === "SigstoreBundle",
        });
    if (outcome.problem !== undefined) problems.push(kind ? `${here}.${kind}: ${outcome.problem}` : outcome.problem);
    else {
      payloads.push(...outcome.payloads);
      if (--missing === 0) return { payloads };
    }
  }
  return { problem: problems.join("; ") || `${path}: too few attestors` };
}

/** Every set must hold, and a set holds when `count` of its entries do, or all. `owner` holds what they share. */
export function checkAttestors(
  sets: readonly JsonObject[],
  path: string,
  owner: JsonObject,
  check: (attestor: Attestor) => Verification,
): Verification {
  const payloads: Json[] = [];
  for (const [index, set] of sets.entries()) {
    const outcome = checkSet(set, `${path}.attestors[${index}]`, owner, check);
    if (outcome.problem !== undefined) return outcome;
    payloads.push(...outcome.payloads);
  }
  return { payloads };
}
