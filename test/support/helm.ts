import { join } from "node:path";
import { type JsonObject, objectAt, objectsAt, stringAt } from "../../src/values/json.ts";
import { target } from "./api.ts";
import { containerCommand } from "./chart.ts";
import type { ControlPlane } from "./control-plane.ts";
import { KEELSON } from "./keelson.ts";
import { output } from "./process.ts";
import { JOB_SUCCESS_CONDITIONS, program } from "./programs.ts";
import { waitUntil } from "./wait.ts";

/** Helm returns once a templated CRD is stored, which is before the API server serves it. */
async function waitForDefinedKinds({ api }: ControlPlane): Promise<void> {
  for (const crd of await api.list(target("apiextensions.k8s.io/v1", "CustomResourceDefinition"))) {
    const kind = stringAt(crd, "spec", "names", "kind") ?? "";
    for (const { name, served } of objectsAt(crd, "spec", "versions"))
      if (served) await waitUntil(kind, () => api.served(`${stringAt(crd, "spec", "group")}/${name}`, kind));
  }
}

/** Points Helm and kubectl at the cluster, as the administrator, and away from the user's home. */
export function helmEnvironment(plane: ControlPlane): Record<string, string> {
  const home = join(plane.folder, "helm");
  return {
    KUBECONFIG: plane.kubeconfig,
    KUBECACHEDIR: home,
    HELM_CACHE_HOME: home,
    HELM_CONFIG_HOME: home,
    HELM_DATA_HOME: home,
  };
}

/** Runs Helm as the administrator. Rejects unless it succeeds. */
export async function helm(plane: ControlPlane, ...args: string[]): Promise<string> {
  const printed = await output(program("helm"), args, { env: helmEnvironment(plane) });
  if (args[0] === "install") await waitForDefinedKinds(plane);
  return printed;
}

/** Stands in for a kubelet and the Job controller: runs a Job's command under its ServiceAccount, and completes it. */
export async function runJob(
  plane: ControlPlane,
  namespace: string,
  name: string,
  binary: string = KEELSON,
): Promise<string> {
  const job = await waitUntil(`the Job ${name}`, () => plane.api.get(target("batch/v1", "Job", name, namespace)));
  const { args, env } = await containerCommand(plane, namespace, objectAt(job, "spec", "template", "spec"));
  const stdout = await output(process.execPath, [binary, ...args], { env });
  const now = new Date().toISOString();
  const conditions: JsonObject[] = JOB_SUCCESS_CONDITIONS.map((type) => ({ type, status: "True" }));
  await plane.api.patch(
    job,
    { status: { startTime: now, completionTime: now, succeeded: 1, conditions } },
    { subresource: "status" },
  );
  return stdout;
}
