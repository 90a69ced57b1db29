import type { CelDifferenceId } from "../../../src/engine/differences/cel-list.ts";
import { parse } from "../../../src/lang/cel/parser.ts";
import { childrenOf, type Node } from "../../../src/lang/cel/syntax.ts";
import { type JsonObject, objectAt, objectsAt, stringAt, stringsAt } from "../../../src/values/json.ts";
import { labelOf, nameOf, namespaceOf } from "../../../src/values/objects.ts";
import { type Difference, type Excuse, NAMESPACES } from "../case.ts";
import { DISPUTED_REFERENCES } from "../fields.ts";

function writes({ subject }: Difference, pattern: RegExp): boolean {
  return pattern.test(JSON.stringify(subject.policy.spec));
}

function constraintsOf({ subject }: Difference): ReturnType<typeof objectAt> {
  return objectAt(subject.policy, "spec", "matchConstraints");
}

/** The one item of a list in a message. `%f` makes it text, with commas. */
const shownNumber = (message: string): number => Number(message.replace(/[[\]",]/g, ""));

const isDeleting = ({ subject }: Difference): boolean => subject.policy.kind === "DeletingPolicy";

/** Whether the policy's selector holds for an object without labels, and not for this one. */
function selectsOnlyUnlabelled(difference: Difference): boolean {
  const [term] = objectsAt(constraintsOf(difference), "objectSelector", "matchExpressions");
  const value = labelOf(difference.resource, String(term?.key));
  if (value === undefined) return false;
  return term?.operator === "DoesNotExist" || (term?.operator === "NotIn" && stringsAt(term, "values").includes(value));
}

/** Under the failure policy Ignore, the API server does not say why it passed over a mutation. */
function isIgnoredMutation({ aspect, subject }: Difference): boolean {
  return aspect === "objects" && objectAt(subject.policy, "spec")?.failurePolicy === "Ignore";
}

/** Whether a `copy` may find no label `app` to read. */
function copiesAbsentLabel(difference: Difference): boolean {
  return (
    writes(difference, /op: 'copy'/) &&
    (!labelOf(difference.resource, "app") || writes(difference, /op: 'move'.*op: 'copy'/))
  );
}

function isExcusedBy({ ourMessage }: Difference, exception: JsonObject): boolean {
  return ourMessage.includes(`/${nameOf(exception)}`);
}

/** Whether a rule of `matchConstraints` names the resource's type, whatever its operations. */
function namesType(rule: JsonObject, { kind }: JsonObject): boolean {
  const resource = `${String(kind).toLowerCase()}s`;
  return stringsAt(rule, "resources").some((each) => ["*", resource].includes(each.split("/")[0] ?? ""));
}

/** Whether only autogen could bring a controller under the policy, and its namespace is one that the policy selects. */
function isSelectedController(difference: Difference): boolean {
  const constraints = constraintsOf(difference);
  const [rule, ...others] = objectsAt(constraints, "resourceRules");
  const stage = stringAt(constraints, "namespaceSelector", "matchLabels", "stage");
  return (
    difference.resource.kind !== "Pod" &&
    stage !== undefined &&
    stage === NAMESPACES[namespaceOf(difference.resource)]?.stage &&
    ["apiVersions", "resources"].map((key) => stringsAt(rule, key)).join(" ") === "v1 pods" &&
    stringsAt(rule, "operations").some((operation) => operation === "CREATE" || operation === "*") &&
    others.length + objectsAt(constraints, "excludeResourceRules").length === 0 &&
    Object.keys(objectAt(constraints, "objectSelector") ?? {}).length === 0
  );
}

/** On an untyped list, cel-go leaves the item type of these open. The first overload that meets it then settles it. */
const OPEN_TYPED = ["first", "last", "distinct", "reverse", "slice", "flatten", "sortBy"];

function holdsOpenType(node: Node): boolean {
  return (
    ((node.kind === "call" || node.kind === "macro") && OPEN_TYPED.includes(node.name)) ||
    childrenOf(node).some(holdsOpenType)
  );
}

function callsOnOpenType(node: Node): string[] {
  const own = node.kind === "call" && childrenOf(node).some(holdsOpenType) ? [node.name] : [];
  return [...own, ...childrenOf(node).flatMap(callsOnOpenType)];
}

function guessesType({ subject, ours, theirs, theirMessage }: Difference): boolean {
  if (ours === "refused") return false;
  const trees = objectsAt(subject.policy, "spec", "variables").map(({ expression }) => parse(String(expression)));
  // A wrong guess spreads to the types of results, so the complaint may be about any operator further out.
  if (theirs === "refused") return theirMessage.includes("found no matching overload") && trees.some(holdsOpenType);
  const [, name = ""] = /no such overload: (?:math\.)?([@\w]+)\(/.exec(theirMessage) ?? [];
  return trees.flatMap(callsOnOpenType).includes({ "@max": "greatest", "@min": "least" }[name] ?? name);
}

/** cel-go converts a constant while it builds the program, so a conversion that fails keeps the policy from loading. */
function convertsConstant(node: Node): boolean {
  const isConversion = node.kind === "call" && ["int", "uint", "double"].includes(node.name);
  return (
    (isConversion && childrenOf(node).every(({ kind }) => kind === "literal")) ||
    childrenOf(node).some(convertsConstant)
  );
}

/** Whether a mutation reads the variable again, after its first reader or a later one changed what it is about. */
function rereadsVariable({ subject }: Difference): boolean {
  const texts = objectsAt(subject.policy, "spec", "mutations").map((each) => JSON.stringify(each));
  const first = texts.findIndex((text) => text.includes("variables.unset"));
  const last = texts.findLastIndex((text) => text.includes("variables.unset"));
  return first >= 0 && texts.slice(first, last).some((text) => text.includes("hostname"));
}

/** By id in the list of differences. One that is absent here is one that the grammar does not reach. */
const CAUSES: Partial<Record<CelDifferenceId, Excuse["explains"]>> = {
  "atomic-fields": (difference) =>
    difference.theirMessage.includes("may not mutate atomic") ||
    (isIgnoredMutation(difference) && writes(difference, /args: \['y'\]/) && difference.ours.includes('"y"')),
  "copy-absent-key": (difference) =>
    copiesAbsentLabel(difference) &&
    (isIgnoredMutation(difference) ||
      difference.ourMessage.startsWith('copy operation does not apply: doc is missing path: "/metadata/labels/app"')),
  "absent-object": (difference) =>
    difference.subject.policy.apiVersion === "policies.kyverno.io/v1" &&
    difference.ours === "no result" &&
    selectsOnlyUnlabelled(difference),
  "exception-error": (difference) => {
    const { subject, resource, theirs, theirMessage } = difference;
    const broken = (subject.exceptions ?? []).filter((each) => JSON.stringify(each).includes("labels.app"));
    return (
      theirs === "error" &&
      /no such key: (?:labels|app)/.test(theirMessage) &&
      !labelOf(resource, "app") &&
      broken.length > 0 &&
      !broken.some((each) => isExcusedBy(difference, each))
    );
  },
  "deleting-exclusions": (difference) =>
    isDeleting(difference) &&
    difference.ours === "no result" &&
    objectsAt(constraintsOf(difference), "excludeResourceRules").some(
      (rule) => namesType(rule, difference.resource) && !stringsAt(rule, "operations").includes("*"),
    ),
  "deleting-results": (difference) =>
    isDeleting(difference) &&
    (difference.aspect === "message" ||
      (difference.theirs === "fail" && ["skip", "no result"].includes(difference.ours))),
  "lenient-evaluation": (difference) =>
    difference.theirMessage.endsWith("no such overload") && writes(difference, / == quantity.*\.(?:add|sub)\(/),
  "lenient-compile": ({ subject, theirs, theirMessage }) =>
    theirs === "refused" &&
    /: (?:(?:unsigned )?integer overflow|type conversion error)/.test(theirMessage) &&
    objectsAt(subject.policy, "spec", "variables").some(({ expression }) =>
      convertsConstant(parse(String(expression))),
    ),
  "guessed-type": guessesType,
  "image-references": (difference) =>
    ["verdict", "message"].includes(difference.aspect) &&
    writes(difference, /mage\(object\.spec\.reference\)/) &&
    DISPUTED_REFERENCES.includes(stringAt(difference.resource, "spec", "reference") ?? ""),
  "exact-quantities": (difference) =>
    difference.aspect === "message" &&
    writes(difference, /\.(?:add|sub)\(.*asApproximateFloat/) &&
    Math.abs(shownNumber(difference.ourMessage) / shownNumber(difference.theirMessage) - 1) < 1e-12,
  "number-format": (difference) => writes(difference, /%e'\.format/) && !["load", "crash"].includes(difference.aspect),
};

export const DELIBERATE: readonly Excuse[] = Object.entries(CAUSES).map(([id, explains]) => ({ id, explains }));

export const CLI_FAULTS: readonly Excuse[] = [
  {
    id: "1.17.1: generation passes unmet conditions",
    explains: ({ subject, ours, theirs, objects }) =>
      subject.policy.kind === "GeneratingPolicy" && ours === "skip" && theirs === "pass" && objects?.theirs === "",
  },
  {
    id: "1.17.1: no autogen under a namespaceSelector",
    explains: (difference) =>
      difference.subject.policy.kind === "ValidatingPolicy" &&
      difference.theirs === "no result" &&
      isSelectedController(difference),
  },
  {
    id: "1.17.1: a partial exception hides a whole one",
    explains: (difference) => {
      const { subject, ourMessage, theirMessage } = difference;
      const partial = (subject.exceptions ?? []).filter((each) => stringsAt(each, "spec", "images").length > 0);
      return (
        ourMessage.includes("due to policy exception") &&
        !theirMessage.includes("due to policy exception") &&
        partial.length > 0 &&
        !partial.some((each) => isExcusedBy(difference, each))
      );
    },
  },
  {
    id: "1.17.1: each mutation works variables out anew",
    explains: (difference) => difference.aspect === "objects" && rereadsVariable(difference),
  },
];

export const API_SERVER_FAULTS: readonly Excuse[] = [
  {
    id: "1.34: conditions are judged again after mutation",
    explains: ({ subject, ours, theirMessage }) =>
      ours === "admitted" &&
      subject.policy.kind === "MutatingAdmissionPolicy" &&
      objectsAt(subject.policy, "spec", "matchConditions").some(({ expression }) =>
        theirMessage.startsWith(`expression '${expression}' resulted in error`),
      ) &&
      /env: |op: '(?:move|remove)'/.test(JSON.stringify(subject.policy)),
  },
  {
    id: "1.34: list extension only in stored policies",
    explains: ({ theirs, theirMessage }) =>
      theirs === "refused" &&
      /undeclared reference to '(?:sort|sortBy|lists|distinct|reverse|slice|flatten)'/.test(theirMessage),
  },
];
