import { type JsonObject, objectAt } from "../../src/values/json.ts";
import { goJson } from "../../src/values/json-text.ts";
import { type Answer, type Case, type Difference, type Observation, observationOf, resourceKey } from "./case.ts";

/** Leaves out a resource that did not change, and the labels that tie a generated object to its trigger. */
function shown({ objects }: Observation, resource: JsonObject): string {
  const texts = objects.map((object) => {
    if (resourceKey(object) === resourceKey(resource)) return goJson(object);
    const labels = Object.entries(objectAt(object, "metadata", "labels") ?? {}).filter(
      ([key]) => !/^generate\.kyverno\.io\/|\/managed-by$/.test(key),
    );
    return goJson({ ...object, metadata: { ...objectAt(object, "metadata"), labels: Object.fromEntries(labels) } });
  });
  return texts.filter((text) => text !== goJson(resource)).join("\n");
}

const ABSENT = { status: "no result", message: "" };

function compareOn(subject: Case, resource: JsonObject, mine: Observation, other: Observation): Difference[] {
  const found: Difference[] = [];
  const [ours, theirs] = [shown(mine, resource), shown(other, resource)];
  for (const rule of Object.keys({ ...mine.results, ...other.results }).sort()) {
    const [a = ABSENT, b = ABSENT] = [mine.results[rule], other.results[rule]];
    const followsError = Object.entries(other.results).some(([name, { status }]) => name < rule && status === "error");
    const base = {
      subject,
      resource,
      rule,
      followsError,
      objects: { ours, theirs },
      ourMessage: a.message,
      theirMessage: b.message,
    };
    if (a.status !== b.status) found.push({ ...base, aspect: "verdict", ours: a.status, theirs: b.status });
    else if (a.message !== b.message)
      found.push({
        ...base,
        aspect:
          a.status === "error" || [a, b].every(({ message }) => message.includes(" resulted in error: "))
            ? "error text"
            : "message",
        ours: a.status,
        theirs: b.status,
      });
  }
  // One verdict decides whether the later rules run.
  const decisive = found.findIndex(({ aspect }) => aspect === "verdict");
  if (objectAt(subject.policy, "spec")?.applyRules === "One" && decisive >= 0) return found.slice(0, decisive + 1);
  // The CLI prints nothing of a policy that had an error.
  const isHidden = theirs === "" && Object.values(other.results).some(({ status }) => status === "error");
  if (ours === theirs || isHidden || found.some(({ aspect }) => aspect === "verdict")) return found;
  return [...found, { aspect: "objects", subject, resource, ours, theirs, ourMessage: "", theirMessage: "" }];
}

function outline(answer: Answer): [state: string, reason: string] {
  if (answer instanceof Map) return ["loads", ""];
  return "refused" in answer ? ["refused", answer.refused] : ["crashed", answer.crashed];
}

export function compare(subject: Case, mine: Answer, other: Answer): Difference[] {
  if (mine instanceof Map && other instanceof Map) {
    return subject.resources.flatMap((resource) => {
      const key = resourceKey(resource);
      return compareOn(subject, resource, observationOf(mine, key), observationOf(other, key));
    });
  }
  const [[ours, ourMessage], [theirs, theirMessage]] = [outline(mine), outline(other)];
  if (ours === theirs) return [];
  const aspect = theirs === "crashed" ? "crash" : "load";
  return [{ aspect, subject, resource: subject.resources[0] ?? {}, ours, theirs, ourMessage, theirMessage }];
}
