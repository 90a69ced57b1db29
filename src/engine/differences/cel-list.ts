import { objectAt, objectsAt, stringAt, stringsAt } from "../../values/json.ts";
import { hasWildcard } from "../../values/wildcard.ts";
import { CEL_GROUP } from "../kinds.ts";
import type { Difference } from "./list.ts";
import { hasExpression, readsOwnName } from "./signs.ts";

const LIST = {
  "lenient-compile": {
    kyverno:
      "lists of mixed types, a constant that cannot be converted such as `uint(-1)`, and some other expressions do not compile",
    keelson: "they compile",
    why: "each has a clear meaning",
    changesVerdict: false,
  },
  "lenient-evaluation": {
    kyverno: "`==` with the result of a quantity's `add` or `sub` on its right can be an `error`",
    keelson: "it gives its value",
    why: "the expression is well typed",
    changesVerdict: true,
  },
  "guessed-type": {
    kyverno:
      "the type of what `first`, `last`, `distinct`, `reverse`, `slice`, `flatten` or `sortBy` takes from an untyped list is guessed from the next function. So `object.spec.names.distinct().max()` is an `error`, and some such expressions do not compile",
    keelson: "the value's own type decides",
    why: "the expression is well typed",
    changesVerdict: true,
  },
  "atomic-fields": {
    kyverno: "an ApplyConfiguration that sets an atomic list or map, such as `args`, is an `error`",
    keelson: "it replaces the list, and merges into the map",
    why: "the patch has one clear meaning",
    changesVerdict: true,
  },
  "copy-absent-key": {
    kyverno: "a JSONPatch `copy` from a key that a map lacks writes null",
    keelson: "it is an `error`",
    why: "the target's value would be lost",
    changesVerdict: true,
    meets: ({ source }) => hasExpression(source, /\bop:\s*["']copy["']/),
  },
  "absent-object": {
    kyverno:
      "`oldObject` on CREATE and `object` on DELETE are empty maps, so neither equals `null`, and an `objectSelector` that needs no label selects every object",
    keelson: "they are `null`, and the selector reads the object that exists",
    why: "Kubernetes' own policies do so",
    changesVerdict: true,
    meets: ({ source }, { policyKind }) => {
      const selector = objectAt(source, "matchConstraints", "objectSelector");
      const operators = objectsAt(selector, "matchExpressions").map(({ operator }) => operator);
      const needsNoLabel =
        operators.length > 0 &&
        operators.every((operator) => operator === "NotIn" || operator === "DoesNotExist") &&
        Object.keys(objectAt(selector, "matchLabels") ?? {}).length === 0;
      return (
        policyKind.group === CEL_GROUP &&
        (needsNoLabel || hasExpression(source, /(?<![.\w])(?:object|oldObject)\s*[!=]=\s*null\b/))
      );
    },
  },
  "exception-error": {
    kyverno: "an error in an exception's `matchConditions` is the policy's `error`",
    keelson: "that exception excuses nothing, and the policy decides",
    why: "a broken exception would deny what the policy allows",
    changesVerdict: true,
  },
  "deleting-exclusions": {
    kyverno: "a DeletingPolicy ignores an entry of `excludeResourceRules` whose `operations` are not `*`",
    keelson: "the entry spares what it names",
    why: "ignoring it would delete more",
    changesVerdict: true,
    meets: ({ type, source }) =>
      type === "delete" &&
      objectsAt(source, "matchConstraints", "excludeResourceRules").some(
        (rule) => !stringsAt(rule, "operations").includes("*"),
      ),
  },
  "deleting-results": {
    kyverno: "the CLI reports `fail` for each resource that a DeletingPolicy spares",
    keelson:
      "a report has `skip` where the conditions spare it, and nothing where it is not matched. The messages differ",
    why: "to be spared is no violation",
    changesVerdict: false,
  },
  "template-placeholders": {
    kyverno: "a template's placeholders are filled in before its YAML is parsed",
    keelson: "they are filled in after parsing",
    why: "a value could change the structure",
    changesVerdict: true,
  },
  "mutation-autogen": {
    kyverno: "autogen rewrites the text of a MutatingPolicy's patches",
    keelson:
      "a patch is applied to the Pod template as written. `status.autogen` shows an ApplyConfiguration in Kyverno's form, and a JSONPatch with only its reads moved",
    why: "a rewrite misses a patch that is computed",
    changesVerdict: true,
  },
  "autogen-metadata": {
    kyverno:
      "autogen moves `metadata.namespace` and `metadata.name` into the Pod template, so reading one is an `error`",
    keelson: "they still refer to the controller",
    why: "a template has neither",
    changesVerdict: true,
    meets: ({ source }, { rules }) => rules.some(({ isAutogen }) => isAutogen) && readsOwnName(source),
  },
  "image-references": {
    kyverno:
      "`image` and `isImage` refuse a repository of one letter, such as `ghcr.io/b`, and a SHA-512 digest. They take text that no runtime pulls, such as `a..b`, and can put `localhost/app` on Docker Hub",
    keelson: "they read a reference as a container runtime does",
    why: "a policy must judge the image that is pulled",
    changesVerdict: true,
  },
  "keyless-wildcards": {
    kyverno: "a keyless identity's `subject` and `issuer` are plain text, so one with `*` or `?` matches no signer",
    keelson: "they take wildcards",
    why: "legacy policies do so",
    changesVerdict: true,
    meets: ({ source }) =>
      objectsAt(source, "attestors")
        .flatMap((attestor) => objectsAt(attestor, "cosign", "keyless", "identities"))
        .some((identity) => ["subject", "issuer"].some((key) => hasWildcard(stringAt(identity, key) ?? ""))),
  },
  "exact-quantities": {
    kyverno: "`asApproximateFloat` of a large quantity can be off in its last digits",
    keelson: "it is the nearest double",
    why: "the result is approximate by name",
    changesVerdict: true,
  },
  "number-format": {
    kyverno: "`format` writes `%e` as `1.500000×10⁰⁰`, and refuses an int for `%e` or `%f`",
    keelson: "it writes `1.500000e+00`, and takes an int",
    why: "the CEL specification does so",
    changesVerdict: true,
    meets: ({ source }) => hasExpression(source, /%(?:\.\d+)?e.*\.format\(/s),
  },
} satisfies Record<string, Difference>;

export type CelDifferenceId = keyof typeof LIST;

export const CEL_DIFFERENCES: Readonly<Record<CelDifferenceId, Difference>> = LIST;
