import { formatApiVersion } from "../../../values/api-version.ts";
import { type JsonObject, objectAt, objectsAt, stringAt } from "../../../values/json.ts";
import { byKind, mapped, only } from "../cel/loops.ts";
import { MAP, NIL, shapeOf } from "../cel/shape.ts";
import {
  and,
  type Cel,
  choose,
  equal,
  is,
  labelled,
  literal,
  map,
  member,
  NOTHING,
  named,
  not,
  path,
  record,
  somePart,
  TRUE,
  textIn,
} from "../cel/tree.ts";
import { decline, within, withinPart } from "../declined.ts";
import { LIMITS } from "../limits.ts";
import { present } from "./jmespath.ts";
import { joinPieces, type Scope } from "./scope.ts";
import { Trouble } from "./trouble.ts";

type Source = (spec: JsonObject, scope: Scope, trouble: Trouble) => Cel;

function selected(spec: JsonObject, data: Cel | undefined, scope: Scope, trouble: Trouble): Cel {
  const source = stringAt(spec, "jmesPath");
  if (!source) return data ?? NOTHING;
  const { value, missing } = within(["jmesPath"], () => scope.query(source, data, trouble));
  trouble.fail(missing);
  return value;
}

const variable: Source = (spec, scope, trouble) => {
  const input = (spec.value ?? null) === null ? undefined : scope.fill(spec.value ?? null, trouble);
  const own = new Trouble();
  const value = selected(spec, input, scope, own);
  own.fail(is(value, NIL));
  if ((spec.default ?? null) === null) {
    trouble.add(own);
    return only(value, ~NIL);
  }
  if (somePart(own.raises, ({ name }) => name === "resource.Get"))
    decline(
      "CEL cannot fall back on a default where an object is not found",
      "list the objects, and pick the one by name",
    );
  // Variables within the query are filled in before the default can apply.
  scope.pieces(stringAt(spec, "jmesPath") ?? "", trouble);
  trouble.raise(own.raises);
  return choose(
    not(own.fails),
    only(value, ~NIL),
    trouble.when(own.fails, (inner) => scope.fill(spec.default ?? null, inner)),
  );
};

function textAt(spec: JsonObject, key: string, scope: Scope, trouble: Trouble): Cel {
  const value = within([key], () => scope.text(stringAt(spec, key) ?? "", trouble));
  return byKind(value, (one, kind) => (kind === NIL ? literal("") : joinPieces([one])));
}

const configMap: Source = (spec, scope, trouble) => {
  const namespace = stringAt(spec, "namespace") ? textAt(spec, "namespace", scope, trouble) : literal("default");
  const found = scope.subject.lookups.get("v1", "configmaps", namespace, textAt(spec, "name", scope, trouble), trouble);
  scope.subject.notes.add(LIMITS.configMapText);
  const parts = ["data", "metadata"].map((key) => [key, byKind(member(found, key), (one) => one)]);
  return record(Object.fromEntries(parts));
};

const SLOT = /\ue000(\d+)\ue001/;
const RESOURCE_PATH =
  /^\/(?:api|apis\/([^/]+))\/([^/]+)(?:\/namespaces\/([^/]+)(?=\/[^/]))?\/([a-z0-9.-]+)(?:\/([^/]+))?\/?$/;

function fetched(urlPath: string, scope: Scope, trouble: Trouble): Cel {
  const pieces = scope.pieces(urlPath, trouble);
  const [address = "", query = ""] = pieces
    .map((piece, at) => (typeof piece === "string" ? piece : `\ue000${at}\ue001`))
    .join("")
    .split("?");
  const filled = (text: string): Cel =>
    joinPieces(text.split(SLOT).map((piece, at) => (at % 2 === 0 ? piece : (pieces[Number(piece)] ?? ""))));
  const [, group = "", version = "", namespace = "", resource, name] = RESOURCE_PATH.exec(address) ?? [];
  if (resource === undefined || SLOT.test(group + version))
    decline("CEL can call the API server only for the objects of a fixed resource type");
  const [apiVersion, { lookups }] = [formatApiVersion({ group, version }), scope.subject];
  if (name !== undefined && !query) return lookups.get(apiVersion, resource, filled(namespace), filled(name), trouble);
  const terms = [...new URLSearchParams(query)].flatMap(([parameter, text]) =>
    text.split(",").map((term) => {
      const [, key = "", value = ""] = /^([\w./-]+)==?([^=!]*)$/.exec(term) ?? [];
      const isKnown =
        key &&
        name === undefined &&
        (parameter === "labelSelector" ||
          (parameter === "fieldSelector" && /^(metadata\.name(space)?|spec\.nodeName)$/.test(key)));
      return isKnown
        ? { parameter, key, value: filled(value) }
        : decline(
            `the query ${parameter}=${term} cannot be converted`,
            "select by equal labels, and filter in jmesPath",
          );
    }),
  );
  const [labels = [], fields = []] = ["labelSelector", "fieldSelector"].map((wanted) =>
    terms.filter(({ parameter }) => parameter === wanted),
  );
  const selector =
    labels.length > 0 ? map(labels.map(({ key, value }) => ({ key: literal(key), value, when: TRUE }))) : undefined;
  const found = lookups.list(apiVersion, resource, filled(namespace), selector, trouble);
  if (fields.length === 0) return found;
  const isSelected = (item: Cel): Cel =>
    and(...fields.map(({ key, value }) => equal(path(item, ...key.split(".")), value)));
  return record({ items: mapped(member(found, "items"), (item) => item, isSelected) });
}

const apiCall: Source = (spec, scope, trouble) => {
  if (spec.service || (stringAt(spec, "method") ?? "GET") !== "GET")
    decline(
      "only a GET from the API server can be converted",
      "rewrite the call with http.Get, http.Post or resource.Post",
    );
  if ((spec.default ?? null) !== null) decline("CEL cannot fall back on a default where a call fails");
  return selected(
    spec,
    within(["urlPath"], () => fetched(stringAt(spec, "urlPath") ?? "", scope, trouble)),
    scope,
    trouble,
  );
};

const globalReference: Source = (spec, scope, trouble) => {
  const [name = "", ...projection] = (
    textIn(textAt(spec, "name", scope, trouble)) ?? decline("the entry's name must be written out")
  ).split(".");
  const found = scope.subject.lookups.global(name, projection.join("."));
  trouble.fail(is(found, NIL));
  return selected(spec, found, scope, trouble);
};

const imageRegistry: Source = (spec, scope, trouble) => {
  if (spec.imageRegistryCredentials)
    decline(
      "CEL's image.GetMetadata takes no credentials",
      "give the installation the pull secrets, and remove imageRegistryCredentials",
    );
  const found = scope.subject.lookups.image(textAt(spec, "reference", scope, trouble), trouble);
  const redirect = (key: string): Cel => member(found, key === "configData" ? "config" : key);
  return selected(
    spec,
    named("", shapeOf(MAP), { label: "the whole of the data of an image", redirect }),
    scope,
    trouble,
  );
};

const SOURCES: Readonly<Record<string, Source>> = { variable, configMap, apiCall, globalReference, imageRegistry };

/** The scope within the `context` of a rule, a loop or a target. As in the engine, an entry counts only where it is read. */
export function withContext(owner: JsonObject, outer: Scope): Scope {
  const entries = objectsAt(owner, "context");
  return entries.reduce((before, entry, index) => {
    const name = stringAt(entry, "name") ?? "";
    const [kind = "", source = variable] = Object.entries(SOURCES).find(([key]) => objectAt(entry, key)) ?? [];
    if (/[."]/.test(name) || name === "request")
      within(["context", index], () =>
        decline(`the context entry ${name} cannot be converted`, "give it a plain name of its own"),
      );
    const later = entries.slice(index + 1).map((each) => stringAt(each, "name"));
    const scope = before.watched((read) => {
      if (later.includes(read[0]) && !entries.slice(0, index).some((each) => each.name === read[0]))
        decline(`it reads ${read[0]}, which is declared after it`, "reorder the entries");
      outer.onRead?.(read);
    });
    let known: { readonly value: Cel; readonly trouble: Trouble } | undefined;
    return before.binding(name, (trouble) => {
      const own = new Trouble();
      known ??= {
        value: labelled(
          withinPart(entry, () => within([kind], () => source(objectAt(entry, kind) ?? {}, scope, own))),
          name,
        ),
        trouble: own,
      };
      trouble.add(known.trouble);
      return present(known.value);
    });
  }, outer);
}
