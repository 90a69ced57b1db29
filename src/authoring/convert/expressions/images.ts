import { asList, exists, isEmpty, itemVariable, loop } from "../cel/loops.ts";
import { BOOL, INT, MAP, shapeOf, WORD } from "../cel/shape.ts";
import {
  and,
  type Cel,
  call,
  choose,
  concat,
  literal,
  loopVariable,
  map,
  member,
  method,
  named,
  not,
  or,
  path,
  record,
  TRUE,
} from "../cel/tree.ts";
import type { Found } from "./jmespath.ts";
import type { Trouble } from "./trouble.ts";

export const CONTAINER_LISTS: readonly string[] = ["initContainers", "containers", "ephemeralContainers"];

const OTHER_PARTS = ["path", "tag", "digest", "reference", "referenceWithTag", "jsonPointer"];

/** CEL's own `image()` names Docker Hub and its paths differently, so the parts are cut from the text. */
function partsOf(image: Cel): Cel {
  const find = (text: Cel, pattern: string): Cel => method(text, "find", [literal(pattern)], WORD);
  const [repository, hasRegistry] = [
    find(image, "^[^@]*"),
    method(image, "matches", [literal("^([^/]*[.:A-Z][^/]*|localhost)/")]),
  ];
  return record({
    registry: choose(hasRegistry, find(image, "^[^/]*"), literal("docker.io")),
    name: find(find(repository, "[^/]*$"), "^[^:]*"),
    // A name without text is refused if it reaches the output.
    ...Object.fromEntries(
      OTHER_PARTS.map((part) => [part, named("", shapeOf(WORD), { label: `the ${part} of an entry of images` })]),
    ),
  });
}

/** CEL's `isImage` does not take a first part with a capital letter for a host, unless it has a dot too. */
function isImage(image: Cel): Cel {
  const accepts = (text: Cel): Cel => call("isImage", [text], BOOL);
  const hasSuchHost = method(image, "matches", [literal("^[^/]*[A-Z][^/]*/")]);
  return or(accepts(image), and(hasSuchHost, accepts(concat("text", [literal("a."), image]))));
}

/** The variable `images` of a Pod. */
export function imagesOf(pod: Cel, trouble: Trouble): Found {
  const lists = CONTAINER_LISTS.map((name) => asList(path(pod, "spec", name)));
  trouble.fail(or(...lists.map((containers) => exists(containers, (each) => not(isImage(member(each, "image")))))));
  const groups = lists.map((containers, at) => {
    const [sorted, each] = [itemVariable(containers), itemVariable(containers)];
    const inOrder = loop("sortBy", containers, [sorted], TRUE, member(sorted, "name"));
    const entry = map([{ key: member(each, "name"), value: partsOf(member(each, "image")), when: TRUE }]);
    const value = loop(
      "transformMapEntry",
      inOrder,
      [loopVariable("i", shapeOf(INT)), each],
      TRUE,
      entry,
      shapeOf(MAP),
    );
    return { key: literal(CONTAINER_LISTS[at] ?? ""), value, when: not(isEmpty(containers)) };
  });
  return { value: map(groups), missing: and(...lists.map(isEmpty)) };
}
