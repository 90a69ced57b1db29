import type { JsonObject } from "../../values/json.ts";
import type { OwnKind } from "./catalog.ts";
import { OUTCOMES } from "./reports.ts";

function column(name: string, jsonPath: string, type = "string"): JsonObject {
  return { name, type, jsonPath };
}

/** Shown only by `kubectl get -o wide`. */
function wide(shown: JsonObject): JsonObject {
  return { ...shown, priority: 1 };
}

function age(name: string): JsonObject {
  return column(name, ".metadata.creationTimestamp", "date");
}

function summary(path: string): JsonObject[] {
  return OUTCOMES.map((outcome) =>
    column(outcome.charAt(0).toUpperCase() + outcome.slice(1), `${path}.${outcome}`, "integer"),
  );
}

function legacyPolicyColumns(): JsonObject[] {
  const ready = '.status.conditions[?(@.type == "Ready")]';
  const counts = ["VALIDATE", "MUTATE", "GENERATE", "VERIFY IMAGES"].map((name) =>
    wide(column(name, `.status.rulecount.${name.toLowerCase().replace(" ", "")}`, "integer")),
  );
  return [
    column("ADMISSION", ".spec.admission", "boolean"),
    column("BACKGROUND", ".spec.background", "boolean"),
    column("READY", `${ready}.status`),
    age("AGE"),
    wide(column("FAILURE POLICY", ".spec.failurePolicy")),
    ...counts,
    column("MESSAGE", `${ready}.message`),
  ];
}

function ephemeralReportColumns({ scope }: OwnKind): JsonObject[] {
  const audit = (name: string, key: string, from = "labels"): JsonObject =>
    column(name, `.metadata.${from}['${`audit.kyverno.io/${key}`.replaceAll(".", "\\.")}']`);
  const uid = audit("Uid", "resource.uid");
  return [
    ...[audit("Source", "source"), audit("Group", "resource.group"), audit("Kind", "resource.kind")],
    audit("Owner", "resource.name", "annotations"),
    ...summary(".spec.summary"),
    age("Age"),
    scope === "Cluster" ? uid : wide(uid),
    wide(audit("Hash", "resource.hash")),
  ];
}

/** What `kubectl get` shows. Scripts read these by position, so they match Kyverno's. */
export function printerColumns(own: OwnKind): JsonObject[] {
  const { group, kind } = own;
  if (kind === "ImageJob") {
    const counts = ["Desired", "Succeeded", "Failed", "Skipped"].map((name) =>
      column(name, `.status.${name.toLowerCase()}`, "integer"),
    );
    return [column("Phase", ".status.phase"), ...counts, age("Age")];
  }
  if (kind === "PolicyException" || group === "eraser.sh" || group === "keelson.dev") return [];
  if (kind.endsWith("EphemeralReport")) return ephemeralReportColumns(own);
  if (kind.endsWith("Report")) {
    return [column("Kind", ".scope.kind"), column("Name", ".scope.name"), ...summary(".summary"), age("Age")];
  }
  if (kind.endsWith("GeneratingPolicy")) return [age("AGE")];
  if (group === "policies.kyverno.io") return [age("AGE"), column("READY", ".status.conditionStatus.ready")];
  if (kind.endsWith("CleanupPolicy")) return [column("Schedule", ".spec.schedule"), age("Age")];
  if (kind === "GlobalContextEntry") {
    const refreshed = column("LAST REFRESH", ".status.lastRefreshTime", "date");
    return [age("AGE"), column("REFRESH INTERVAL", ".spec.apiCall.refreshInterval"), refreshed];
  }
  if (kind !== "UpdateRequest") return legacyPolicyColumns();
  return [
    column("Policy", ".spec.policy"),
    column("RuleType", ".spec.requestType"),
    ...["Kind", "Name", "Namespace"].map((part) => column(`Resource${part}`, `.spec.resource.${part.toLowerCase()}`)),
    column("status", ".status.state"),
    age("Age"),
  ];
}
