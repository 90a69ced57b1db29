import { createPublicKey, type KeyObject, X509Certificate } from "node:crypto";
import { LookupFailed } from "../../lang/host.ts";

/** A signature that is not good enough. Unlike a LookupFailed, it is a verdict. */
export class Untrusted extends Error {}

export function pemBlocks(text: string): string[] {
  return text.match(/-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----/g) ?? [];
}

/** For what a policy gives, where a mistake is the policy's error. */
function configured<T>(text: string, what: string, read: (pem: string) => T): T[] {
  try {
    const items = pemBlocks(text).map((block) => read(block.replace(/^[ \t]+/gm, "")));
    if (items.length > 0 || text.trim() === "") return items;
  } catch {
    // Reported below. OpenSSL's own words would not help.
  }
  throw new LookupFailed(`failed to load ${what}: it is not valid PEM`);
}

/** The text may be a secret in the wrong place, so it is not quoted. */
export function refuseUnlessPem(key: string): void {
  if (pemBlocks(key).length === 0) throw new LookupFailed("failed to load the public key: it is not valid PEM");
}

export function configuredKeys(text: string): KeyObject[] {
  return configured(text, "the public key", createPublicKey);
}

export function configuredCertificates(text: string): X509Certificate[] {
  return configured(text, "the certificate", (pem) => new X509Certificate(pem));
}
