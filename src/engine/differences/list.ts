import { booleanAt, type JsonObject, objectAt, objectsAt } from "../../values/json.ts";
import { stringifyJson } from "../../values/json-text.ts";
import type { PolicyFacts, RuleFacts } from "../facts.ts";
import { kindsOf } from "../match/block.ts";
import {
  addsToMatchingItems,
  addsToNamedItem,
  comparesWith,
  hasAnchorsWithoutNameKey,
  hasNamelessItem,
  hasSeveralAnchoredItems,
  hasWildcardKey,
  isNewerList,
  isWildcardForQuantities,
  mergesList,
  namesOperations,
  omitsSecondKey,
  patchHas,
  readsOwnName,
} from "./signs.ts";

/** A place where Keelson differs from Kyverno 1.19 on purpose. `docs/compatibility.md` has a row for each. */
export interface Difference {
  readonly kyverno: string;
  readonly keelson: string;
  readonly why: string;
  /** Whether a result or a resulting object can differ, and not only a message or whether a policy loads. */
  readonly changesVerdict: boolean;
  /** Absent where only the resource decides, so that nearly every rule would be named. */
  readonly meets?: (rule: RuleFacts, policy: PolicyFacts) => boolean;
  /** The same for the `spec` of a legacy exception. */
  readonly meetsException?: (spec: JsonObject) => boolean;
}

const LIST = {
  "condition-typo": {
    kyverno: "a typo in a field name within `preconditions`, `deny` or a nested `foreach` is ignored",
    keelson: "the policy is refused",
    why: "the check would do nothing",
    changesVerdict: false,
  },
  "invalid-expression": {
    kyverno:
      "a policy loads with an unknown function, a wrong number of arguments, or a `foreach` list that does not parse",
    keelson: "the policy is refused, unless the mistake is in a message",
    why: "the expression can never give a value",
    changesVerdict: false,
  },
  "lenient-load": {
    kyverno:
      "a policy is refused for a `default` without `jmesPath`, a nested variable in a context variable, an element variable in `validate.message`, or a null label in a patch. The CLI also skips what admission refuses",
    keelson: "it loads. Offline, so does one with a mistake that only admission refuses",
    why: "each has a clear meaning",
    changesVerdict: false,
  },
  "not-equals-word": {
    kyverno: "`NotEquals` is false when it compares a quantity with a word, such as `1Gi` with `large`",
    keelson: "it is true",
    why: "a deny rule would let the value in",
    changesVerdict: true,
  },
  "quantity-wildcard": {
    kyverno: "`Equals` never equates text that reads as a quantity with a wildcard, such as `10` with `1*`",
    keelson: "the wildcard matches",
    why: "a deny rule would let the value in",
    changesVerdict: true,
    meets: ({ source }) => comparesWith(source, /^(?:Not)?Equals?$/i, isWildcardForQuantities),
  },
  "single-value-set": {
    kyverno:
      'a set operator can give one answer whatever the key when its value is no list, such as `"1"` or `1`. So can `In` and `NotIn` when a list holds more than text',
    keelson: "a single value counts as a list of one item, and items are compared as text",
    why: "a deny rule would let the value in",
    changesVerdict: true,
    meets: ({ source }) =>
      comparesWith(
        source,
        /In$/i,
        (value) => typeof value !== "object" && /^(?:[\d.]+|true|false)$/.test(String(value)),
      ) || comparesWith(source, /^NotIn$/i, (value) => typeof value === "string" && !value.startsWith("[")),
  },
  "word-outside-range": {
    kyverno: "`AnyNotIn` with a range does not count a word in a list as outside the range",
    keelson: "it is outside",
    why: "a deny rule would let the value in",
    changesVerdict: true,
  },
  "number-as-text": {
    kyverno:
      "a wildcard sees a fraction, and any number in a `foreach` element, in the form `2.2E+01`, so `!22*` lets 22 in",
    keelson: "a negated wildcard also sees the number as it is written",
    why: "the pattern would let the value in",
    changesVerdict: true,
  },
  "braces-in-data": {
    kyverno: "`{{ }}` within a resource's own text, or escaped in a context variable, is evaluated",
    keelson: "it stays text. Only text from a ConfigMap is filled in again",
    why: "a resource could run expressions",
    changesVerdict: true,
  },
  "dotted-context-name": {
    kyverno: 'a context entry named `a.b` is one key, which only `"a.b"` in quotes reads',
    keelson: "`a.b` reads it too",
    why: "the entry would seem absent",
    changesVerdict: true,
  },
  "sort-in-place": {
    kyverno: "`sort_by` reorders the request's own list, for every later expression",
    keelson: "it sorts a copy",
    why: "one rule would change what another reads",
    changesVerdict: true,
  },
  "unescaped-reference": {
    kyverno: "`$(NAME)`, as in a container's arguments, must be escaped",
    keelson: "escaping is optional",
    why: "only a path counts as a reference",
    changesVerdict: false,
  },
  "wildcard-key": {
    kyverno: "a wildcard key under `labels` or `annotations` checks one matching key, at random",
    keelson: "it checks each",
    why: "a verdict must repeat",
    changesVerdict: true,
    meets: ({ source }) => hasWildcardKey(source),
  },
  "foreach-lookup": {
    kyverno: "`foreach` ignores any error in its `list`, and in an element's preconditions",
    keelson: "it ignores only errors in the data. A failed lookup or an exceeded limit is an `error`",
    why: "an outage would let everything in",
    changesVerdict: true,
    meets: ({ source, lookups }) => lookups.length > 0 && objectsAt(source, "validate", "foreach").length > 0,
  },
  "autogen-metadata": {
    kyverno: "autogen moves `metadata.namespace` and `metadata.name` into the Pod template",
    keelson: "they still refer to the controller",
    why: "a template has neither",
    changesVerdict: true,
    meets: ({ source, name }, { rules }) =>
      rules.some((rule) => rule.name === `autogen-${name}`) && readsOwnName(source),
  },
  "autogen-qualified-pod": {
    kyverno: "a policy that names Pods only as `v1/Pod` gets no autogen rules",
    keelson: "it gets them",
    why: "both spellings name one kind",
    changesVerdict: true,
    meets: ({ source }, { rules, document }) =>
      rules.some(({ isAutogen }) => isAutogen) &&
      stringifyJson(source).includes('v1/Pod"') &&
      !stringifyJson(document.spec ?? null).includes('"Pod"'),
  },
  "autogen-cronjob-exclude": {
    kyverno: "in the autogen rule for CronJobs, an `exclude` entry for any other kind excludes CronJobs",
    keelson: "only an entry for Pods does",
    why: "CronJobs would go unchecked",
    changesVerdict: true,
    meets: ({ source, name }, { rules }) =>
      rules.some((rule) => rule.name === `autogen-cronjob-${name}`) &&
      kindsOf(objectAt(source, "exclude")).some((kind) => !/\b(?:Pod|CronJob)$/.test(kind)),
  },
  "named-item-anchors": {
    kyverno: "a list item with `name` and `+()` anchors patches every element",
    keelson: "it patches the element of that name",
    why: "other elements would be overwritten",
    changesVerdict: true,
    meets: ({ source }) => patchHas(source, addsToNamedItem),
  },
  "add-anchor-per-element": {
    kyverno:
      "in a list item with a conditional anchor or no `name`, one element decides a `+()` anchor for the others, so a value that is set can be overwritten, or one that is absent left out",
    keelson: "each element decides for itself",
    why: "data would be lost",
    changesVerdict: true,
    meets: ({ source }) => patchHas(source, addsToMatchingItems),
  },
  "several-anchored-items": {
    kyverno:
      "a patch with several anchored list items can drop elements, patch the wrong ones, or skip those without a `name`",
    keelson: "each item patches only the elements that it matches",
    why: "data would be lost",
    changesVerdict: true,
    meets: ({ source }) => patchHas(source, hasSeveralAnchoredItems),
  },
  "anchors-without-name-key": {
    kyverno:
      "an anchored item in a list that is not merged by `name`, such as `ports`, `volumeMounts`, `tolerations` or any list of a custom resource, can empty or replace the list, or be skipped",
    keelson: "it patches the elements that it matches, and keeps the rest",
    why: "data would be lost",
    changesVerdict: true,
    meets: ({ name }, { rules }) =>
      rules.some(
        (rule) => [name, `autogen-${name}`].includes(rule.name) && mergesList(rule.source, hasAnchorsWithoutNameKey),
      ),
  },
  "nameless-item": {
    kyverno: "a list item with no `name` and no anchor empties a list that is merged by `name`",
    keelson: "it is added to the list",
    why: "data would be lost",
    changesVerdict: true,
    meets: ({ source }) => mergesList(source, hasNamelessItem),
  },
  "port-protocol": {
    kyverno:
      "a patch of a port is dropped if only one of the two gives a `protocol`. The same holds for a spread constraint's `whenUnsatisfiable`",
    keelson: "a patch without it edits the first entry that fits, and a port without it is TCP",
    why: "the patch would silently do nothing",
    changesVerdict: true,
    meets: ({ source }) => mergesList(source, omitsSecondKey),
  },
  "newer-lists": {
    kyverno:
      "a patch replaces a keyed list that its built-in schema lacks, such as `schedulingGates`, `resourceClaims`, a webhook's `matchConditions` or an ephemeral container's `ports`",
    keelson: "it merges by key, as `kubectl patch` does",
    why: "data would be lost",
    changesVerdict: true,
    meets: ({ source }) => mergesList(source, isNewerList),
  },
  "empty-map": {
    kyverno: "an empty map in a patch is dropped",
    keelson: "it is kept",
    why: "`emptyDir: {}` has a meaning",
    changesVerdict: true,
    meets: ({ source }) => patchHas(source, (map) => Object.keys(map).length === 0),
  },
  "equality-anchor-patch": {
    kyverno: "in a patch, `=(key)` is written to the resource as a literal key",
    keelson: "it is an anchor: `key` is patched if it exists",
    why: "no resource has such a key",
    changesVerdict: true,
    meets: ({ source }) => patchHas(source, (map) => Object.keys(map).some((key) => key.startsWith("=("))),
  },
  "cel-existing-violation": {
    kyverno: "`validate.cel` ignores `allowExistingViolations`, and denies an update that keeps a violation",
    keelson: "it is honoured, if the rule reads the object",
    why: "the field is documented for every rule",
    changesVerdict: true,
    meets: ({ source, mayDeny, traits }) =>
      mayDeny && traits.has("readsObject") && booleanAt(source, "validate", "allowExistingViolations") !== false,
  },
  "reorder-only": {
    kyverno: "a patch whose only effect is to reorder a list is applied",
    keelson: "it changes nothing",
    why: "a second run must change nothing",
    changesVerdict: true,
  },
  "number-over-text": {
    kyverno: "a number that a strategic merge puts in place of text becomes text",
    keelson: "it stays a number in an int-or-string or quantity field",
    why: 'the port `"80"` would be read as a name',
    changesVerdict: true,
  },
  "malformed-resource": {
    kyverno:
      "a mutation of a resource with a mistyped field, or with a list item that has no name, is an `error` or drops items",
    keelson: "it patches what it can, and keeps the rest",
    why: "the API server refuses such a resource itself",
    changesVerdict: true,
  },
  "mutation-after-error": {
    kyverno: "once a mutate rule gives an `error`, the policy's later mutate rules do not run",
    keelson: "they run",
    why: "each rule has a result of its own",
    changesVerdict: true,
  },
  "tiny-product": {
    kyverno: "`multiply` drops the unit of a product finer than `1n`, so `1n` times 1.5 is `1500`",
    keelson: "the product is cut to `1n`",
    why: "the amount would be wrong",
    changesVerdict: true,
  },
  "negative-zero": {
    kyverno: "a product or quotient such as `0` times `-1` is written `-0`",
    keelson: "it is written `0`",
    why: "the two are equal",
    changesVerdict: true,
  },
  "number-with-unit": {
    kyverno: "`add`, `subtract` and `sum` of a plain number and a duration or quantity are an error",
    keelson: "the number counts seconds, or the quantity's base unit",
    why: "the sum has one clear meaning",
    changesVerdict: true,
  },
  "cronjob-apparmor": {
    kyverno: "`podSecurity` misses AppArmor annotations in a CronJob",
    keelson:
      "it reads them. It also lists controls in a fixed order, and treats a volume without a source as an `emptyDir`",
    why: "a CronJob would escape the control",
    changesVerdict: true,
  },
  "pod-security-mistyped": {
    kyverno: "`podSecurity` is an `error` for a Pod with a field of the wrong type",
    keelson: "it judges the fields that it can read",
    why: "the API server refuses such a Pod itself",
    changesVerdict: true,
  },
  "cleanup-operations": {
    kyverno: "`operations` in a cleanup policy's `match` is ignored",
    keelson: "it counts, so `[DELETE]` selects nothing",
    why: "ignoring it would delete more",
    changesVerdict: true,
    meets: ({ type }, { document }) => type === "delete" && namesOperations(objectAt(document, "spec") ?? {}),
  },
  "exception-operations": {
    kyverno: "`operations` in a legacy exception's `match` is ignored",
    keelson: "only those operations are excused",
    why: "ignoring it would excuse more",
    changesVerdict: true,
    meetsException: namesOperations,
  },
  "match-condition-error": {
    kyverno: "outside admission, an error in `webhookConfiguration.matchConditions` is not reported",
    keelson: "it is an `error` under `failurePolicy: Fail`",
    why: "admission would deny the same object",
    changesVerdict: true,
    meets: (rule, { rules, failurePolicy, document }) =>
      rule === rules[0] &&
      failurePolicy === "Fail" &&
      objectsAt(document, "spec", "webhookConfiguration", "matchConditions").length > 0,
  },
} satisfies Record<string, Difference>;

export type DifferenceId = keyof typeof LIST;

export const LEGACY_DIFFERENCES: Readonly<Record<DifferenceId, Difference>> = LIST;
