import {
  attestorSetsOf,
  expandKeys,
  signerOf,
  textAt,
  transparencyOf,
} from "../../../engine/signatures/legacy-attestors.ts";
import { type JsonObject, numberAt, objectAt, objectsAt, stringsAt } from "../../../values/json.ts";
import { asList, mapped } from "../cel/loops.ts";
import { lower } from "../cel/lower.ts";
import { print } from "../cel/print.ts";
import { STRING, shapeOf } from "../cel/shape.ts";
import { simplify } from "../cel/simplify.ts";
import { and, type Cel, call, choose, concat, literal, member, method, named, not, path, TRUE } from "../cel/tree.ts";
import { decline, within } from "../declined.ts";
import { CONTAINER_LISTS } from "../expressions/images.ts";
import { LIMITS } from "../limits.ts";
import { Subject } from "../subject.ts";
import { type Draft, Frame, Gate, liveOperations, type Source } from "./draft.ts";
import { plainIdentity } from "./identity.ts";
import { anyGlob } from "./match.ts";
import { actionsOf, enforcedWhere } from "./validate.ts";

const PUBLIC_REKOR = "https://rekor.sigstore.dev";
const EXTENSIONS_NOTE =
  "Keelson checks additionalExtensions, but Kyverno may accept them in an ImageValidatingPolicy and ignore them. There, try an image that must fail.";

function withoutEmpty(object: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.entries(object).filter(([, value]) => value && (typeof value !== "object" || Object.keys(value).length > 0)),
  );
}

function attestorOf(entry: JsonObject, owner: JsonObject): JsonObject {
  if (entry.attestor) decline("nested attestors cannot be converted", "list their entries in one set");
  const signer = signerOf(entry, owner);
  const block = objectAt(entry, "keys") ?? objectAt(entry, "certificates") ?? objectAt(entry, "keyless");
  if (signer.kind === "notary") return { notary: { certs: { value: signer.certs } } };
  if (signer.kind === "secret" || (signer.kind === "certificate" && signer.hash !== "sha256"))
    decline(
      "a key in a Secret, or a certificate with another hash, cannot be converted",
      "write the public key in the policy",
    );
  const { ignoreTlog = false, ignoreSct = false, rekorKey = "", ctLogKey = "", tsaChain = "" } = transparencyOf(block);
  const own: JsonObject =
    signer.kind === "keyless"
      ? {
          keyless: withoutEmpty({
            identities: signer.identities.map(plainIdentity),
            roots: signer.roots,
            additionalExtensions: signer.extensions,
          }),
        }
      : signer.kind === "certificate"
        ? {
            certificate: withoutEmpty({
              cert: withoutEmpty({ value: signer.cert }),
              certChain: withoutEmpty({ value: signer.chain }),
            }),
          }
        : {
            key: withoutEmpty({
              [signer.kind === "kms" ? "kms" : "data"]: textAt(block, "publicKeys") || textAt(block, "kms"),
              hashAlgorithm: signer.hash === "sha256" ? "" : signer.hash,
            }),
          };
  const ctlog = withoutEmpty({
    url: textAt(block, "rekor", "url"),
    insecureIgnoreTlog: ignoreTlog,
    insecureIgnoreSCT: ignoreSct,
    rekorPubKey: rekorKey,
    ctLogPubKey: ctLogKey,
    tsaCertChain: tsaChain,
  });
  const source = withoutEmpty({ repository: textAt(entry, "repository") || textAt(owner, "repository") });
  return {
    cosign: withoutEmpty({
      ...own,
      // Kyverno refuses a `ctlog` without a URL, which a legacy rule defaults.
      ctlog: Object.keys(ctlog).length > 0 ? { url: PUBLIC_REKOR, ...ctlog } : {},
      source,
      annotations: { ...objectAt(owner, "annotations"), ...objectAt(entry, "annotations") },
    }),
  };
}

/** The legacy globs see an image with its registry, and with its digest or else its tag. CEL's see it as written. */
function selectionOf(wanted: readonly string[], skipped: readonly string[]): JsonObject[] {
  const needsNoCompletion = (glob: string): boolean =>
    glob === "*" || (/^[a-z0-9-]+(\.[a-z0-9-]+)+\/[^*?:@]*\*$/.test(glob) && !glob.startsWith("docker.io/"));
  if (skipped.length === 0 && wanted.every(needsNoCompletion)) return wanted.map((glob) => ({ glob }));
  const ref = named("ref", shapeOf(STRING));
  const matches = (pattern: string): Cel => method(ref, "matches", [literal(pattern)]);
  const untagged = call("regex.replace", [ref, literal(":[^:/@]*@"), literal("@")], STRING);
  const completed = concat("text", [
    choose(matches("^([^/]*[.:A-Z][^/]*|localhost)/"), literal(""), literal("docker.io/")),
    untagged,
    choose(matches(":[^/]*$"), literal(""), literal(":latest")),
  ]);
  return [{ expression: print(lower(and(anyGlob(wanted, completed), not(anyGlob(skipped, completed))))) }];
}

function signatureChecks(entry: JsonObject, attestors: JsonObject[]): JsonObject[] {
  const images = CONTAINER_LISTS.map((name) => `images.${name}`).join(" + ");
  const vouching = (sets: readonly JsonObject[], attestation: string, message: string): JsonObject[] =>
    sets.map((set) => {
      const names = objectsAt(set, "entries")
        .flatMap(expandKeys)
        .map((each) => {
          const name = `signer${attestors.length + 1}`;
          attestors.push({ name, ...attestorOf(each, entry) });
          return `attestors.${name}`;
        });
      const count = attestation
        ? `verifyAttestationSignatures(image, attestations.${attestation}, `
        : "verifyImageSignatures(image, ";
      return {
        expression: `(${images}).all(image,\n  ${count}[${names.join(", ")}]) >= ${numberAt(set, "count") || names.length}\n)`,
        message,
      };
    });
  return [
    ...vouching(attestorSetsOf(entry), "", "An image lacks a required signature."),
    ...objectsAt(entry, "attestations").flatMap((each, at) =>
      vouching(
        each.attestors ? objectsAt(each, "attestors") : attestorSetsOf(entry),
        `attestation${at + 1}`,
        `An image lacks the signed attestation ${each.type ?? each.predicateType}.`,
      ),
    ),
  ];
}

function onlyEntry(rule: JsonObject, { types, controllers }: Source["setting"]): JsonObject {
  const [entry = {}, ...more] = objectsAt(rule, "verifyImages");
  if (more.length > 0) decline("several entries cannot be converted", "give each a rule of its own");
  if (rule.imageExtractors || types.some((type) => type.kind !== "Pod" && !controllers.includes(type)))
    decline("only the images of Pods can be converted, since a CEL policy pins no others");
  if (entry.validate || objectsAt(entry, "attestations").some((each) => objectsAt(each, "conditions").length > 0))
    within([0], () =>
      decline(
        "conditions on attestations cannot be converted: they judge every attestation of a type, and CEL sees only the first",
      ),
    );
  if (JSON.stringify(entry).includes("{{") || entry.type === "SigstoreBundle" || entry.useCache === false)
    within([0], () =>
      decline("an entry with variables, the type SigstoreBundle or useCache: false cannot be converted"),
    );
  return entry;
}

export function convertImageVerification(source: Source): Draft[] {
  const { policy, rule, setting } = source;
  const entry = within(["verifyImages"], () => onlyEntry(rule, setting));
  const operations = liveOperations(source, (operation) =>
    new Gate(rule, new Subject(setting, [operation])).mayAct(TRUE),
  );
  const subject = new Subject(setting, operations);
  const [gate, enforced] = [new Gate(rule, subject), enforcedWhere(policy, entry, subject)];
  const frame = new Frame(source, gate);
  if (
    enforced.op !== "literal" ||
    simplify(and(frame.matches, not(gate.breaks), gate.preconditions), frame.facts).id !== TRUE.id
  )
    decline(
      "images are pinned before a policy's body runs, so its overrides, and preconditions on the Pod or on lookups, cannot be converted",
    );
  const [wanted, skipped] = [
    [...stringsAt(entry, "imageReferences"), textAt(entry, "image")].filter(Boolean),
    stringsAt(entry, "skipImageReferences"),
  ];
  for (const name of CONTAINER_LISTS)
    mapped(asList(path(subject.described, "spec", name)), (each) =>
      anyGlob([...wanted, ...skipped], member(each, "image")),
    );
  if (entry.mutateDigest !== false && [...wanted, ...skipped].some((glob) => /[:@][^/]*$/.test(glob)))
    within(["verifyImages", 0], () =>
      decline(
        "a pattern with a tag would no longer match once CEL has pinned the image, which it does first",
        "match on the repository alone",
      ),
    );
  const attestors: JsonObject[] = [];
  const validations = within(["verifyImages", 0], () => signatureChecks(entry, attestors));
  if (validations.length === 0)
    within(["verifyImages", 0], () => decline("an entry without attestors cannot be converted"));
  const attestations = objectsAt(entry, "attestations").map((each, at) => ({
    name: `attestation${at + 1}`,
    [entry.type === "Notary" ? "referrer" : "intoto"]: { type: each.type ?? each.predicateType ?? "" },
  }));
  setting.notes.add(LIMITS.pinning).add(LIMITS.defaultRegistry);
  if (attestors.some((each) => objectAt(each, "cosign", "keyless", "additionalExtensions")))
    setting.notes.add(EXTENSIONS_NOTE);
  const spec = {
    validationActions: actionsOf(policy, enforced.id === TRUE.id),
    ...frame.spec(operations),
    matchImageReferences: selectionOf(wanted, skipped),
    validationConfigurations: {
      mutateDigest: entry.mutateDigest !== false,
      verifyDigest: entry.verifyDigest !== false,
      required: entry.required !== false,
    },
    ...withoutEmpty({ credentials: objectAt(entry, "imageRegistryCredentials") ?? {}, attestors, attestations }),
    validations,
  };
  return [{ family: "ImageValidating", spec }];
}
