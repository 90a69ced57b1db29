import type { Exclusions } from "./exclusions.ts";
import { aliasesOf, canonicalName, type Image } from "./image.ts";

/** What on a node refers to images. The names are as the runtime gave them. */
export interface Usage {
  /** By containers in any state: one that has exited may be restarted. */
  readonly containers: readonly string[];
  /** By those containers, as image volumes. */
  readonly volumes: readonly string[];
  /** The runtime's sandbox image, and those of its running sandboxes. */
  readonly sandboxes: readonly string[];
}

export interface Decision {
  readonly image: Image;
  readonly remove: boolean;
  readonly reason: string;
}

/** Says why an image must stay whatever is asked, if it must. */
export function compileProtection(usage: Usage, exclusions: Exclusions): (image: Image) => string | undefined {
  const containers = new Set(usage.containers.map(canonicalName));
  const volumes = new Set(usage.volumes.map(canonicalName));
  const sandboxes = new Set(usage.sandboxes.map(canonicalName));
  return (image) => {
    const aliases = aliasesOf(image);
    if (aliases.some((name) => containers.has(name))) return "in use by a container";
    if (aliases.some((name) => volumes.has(name))) return "mounted as an image volume";
    if (aliases.some((name) => sandboxes.has(name))) return "the sandbox image";
    // Not every runtime tells which its sandbox image is, and without it no Pod can start.
    if (aliases.some((name) => /\/(?:[\w.-]+-)?pause(?:-\w+)?[:@]/.test(name))) return "may be a sandbox image";
    if (image.pinned) return "pinned";
    const entry = exclusions(image);
    return entry === undefined ? undefined : `excluded by ${entry}`;
  };
}

/** What to do with each image. `wanted` holds names, digests and ids, or `*` for every image. */
export function planRemoval(
  images: readonly Image[],
  wanted: readonly string[],
  usage: Usage,
  exclusions: Exclusions,
): Decision[] {
  const protection = compileProtection(usage, exclusions);
  const names = new Set(wanted.map(canonicalName));
  return images.map((image) => {
    const kept = protection(image);
    if (kept !== undefined) return { image, remove: false, reason: kept };
    if (aliasesOf(image).some((name) => names.has(name))) return { image, remove: true, reason: "unused and listed" };
    return names.has("*") ? { image, remove: true, reason: "unused" } : { image, remove: false, reason: "not listed" };
  });
}
