import { DEFAULT_SETTINGS } from "../../../engine/policy.ts";
import { ANNOTATIONS } from "../../../names.ts";
import { imageInfo } from "../../../values/image-info.ts";
import {
  isArray,
  isObject,
  type Json,
  type JsonObject,
  objectAt,
  objectsAt,
  stringAt,
  valueAt,
} from "../../../values/json.ts";
import { canonicalJson } from "../../../values/json-text.ts";
import { plainIdentity } from "../rules/identity.ts";

export const SAMPLE_DIGEST = `sha256:${"1".repeat(64)}`;

/** Whether a signature is found depends on all that was asked, so two policies agree only if they ask the same. */
export function inventSignature(query: JsonObject, salt: number): Json {
  if (query.ask === "digest") return SAMPLE_DIGEST;
  const attestor = objectAt(query, "attestor") ?? {};
  const transparency = Object.entries(objectAt(attestor, "transparency") ?? {}).filter(([, value]) => value);
  const image = imageInfo(stringAt(query, "image") ?? "", DEFAULT_SETTINGS)?.reference ?? "";
  const parts = [
    image,
    { ...objectAt(attestor, "signer"), identities: objectsAt(attestor, "signer", "identities").map(plainIdentity) },
    Object.fromEntries(transparency),
    attestor.annotations ?? {},
    attestor.repository ?? "",
    query.attestation,
    valueAt(query, "credentials"),
  ];
  const hash = [...canonicalJson(parts.map((part) => part ?? null))].reduce(
    (sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 65_521,
    salt,
  );
  return hash % 3 === 0 ? { problem: "no signature" } : { payloads: [{}] };
}

/** Without what only legacy verification does: it completes the images that it pins, and records them in an annotation. */
export function withImagesCompleted(value: Json, key = ""): Json {
  if (key === "image" && typeof value === "string") return imageInfo(value, DEFAULT_SETTINGS)?.reference ?? value;
  if (isArray(value)) return value.map((item) => withImagesCompleted(item));
  if (!isObject(value)) return value;
  const members = Object.entries(value)
    .filter(([name]) => name !== ANNOTATIONS.verifiedImages)
    .map(([name, member]) => [name, withImagesCompleted(member, name)] as const);
  return Object.fromEntries(
    members.filter(([name, member]) => name !== "annotations" || Object.keys(member ?? {}).length > 0),
  );
}
