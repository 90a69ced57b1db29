// The guide's commands as they are written, there and back, under load.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { configMap, installPolicies, legacyPolicy, pod, requireLabel } from "../support/admission.ts";
import { target } from "../support/api.ts";
import { CHART } from "../support/chart.ts";
import { startControlPlane } from "../support/control-plane.ts";
import { helm, helmEnvironment } from "../support/helm.ts";
import { KEELSON } from "../support/keelson.ts";
import { run } from "../support/process.ts";
import { program } from "../support/programs.ts";
import { copyAsKyverno, hasRelease } from "../support/released.ts";
import { waitUntil } from "../support/wait.ts";
import { Workloads } from "../support/workloads.ts";

const guide = readFileSync(new URL("../../docs/moving-from-kyverno.md", import.meta.url), "utf8");
const [there, back] = [...guide.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) =>
  block.split("\n").filter((line) => /^\w/.test(line)),
);

const NAME = "{{ request.object.metadata.name }}";
const match = (kind, names) => ({ any: [{ resources: { kinds: [kind], ...names } }] });
// Applied twice, it leaves two entries.
const append = JSON.stringify([{ op: "add", path: "/spec/containers/0/args/-", value: "mutated" }]);
const pods = match("Pod", { namespaces: ["default"], operations: ["CREATE"] });
// A report on each Pod would only slow the commands, and so let yet more Pods in. Namespaces have reports.
const unreported = (policy) => ({
  ...policy,
  metadata: { ...policy.metadata, labels: { "reports.kyverno.io/disabled": "true" } },
});
const policies = [
  unreported(legacyPolicy("team", "", { match: pods, ...requireLabel("team") }, { background: false })),
  unreported(legacyPolicy("append", "", { match: pods, mutate: { patchesJson6902: append } }, { background: false })),
  legacyPolicy("owner", "", { match: match("Namespace", { names: ["early"] }), ...requireLabel("owner", "Audit") }),
  legacyPolicy("settings", "", {
    match: match("Namespace", { names: ["early", "new-*"] }),
    generate: {
      apiVersion: "v1",
      kind: "ConfigMap",
      name: "made",
      namespace: NAME,
      synchronize: true,
      data: { data: { for: NAME } },
    },
  }),
];
const podOf = (name, labels) => ({
  ...pod(name, "default", labels),
  spec: { containers: [{ name: "app", image: "app:1", args: ["own"] }] },
});

let plane;
let running;
const ending = new AbortController();
afterAll(async () => {
  ending.abort();
  await running;
  await plane?.stop();
});

/** Creates an object on each tick, whether or not earlier requests have been answered, and repeats none. */
async function load(everyMs, objectOf, signal) {
  const [created, pending] = [[], new Set()];
  for (let turn = 0; !signal.aborted; turn++, await pause(everyMs)) {
    if (pending.size > 10) continue;
    const request = plane.api
      .create(objectOf(turn))
      .then(
        (object) => created.push(object),
        () => undefined,
      )
      .then(() => pending.delete(request));
    pending.add(request);
  }
  await Promise.all(pending);
  return created;
}

test.skipIf(!(await hasRelease()))("the move from Kyverno, and back, leaves no gap", { timeout: 900_000 }, async () => {
  plane = await startControlPlane({ controllerManager: ["clusterrole-aggregation"] });
  const home = join(plane.folder, "home");
  const standIn = await copyAsKyverno(join(plane.folder, "stand-in"));
  for (const [link, folder] of [
    ["charts/keelson", CHART],
    ["kyverno/kyverno", standIn.chart],
  ]) {
    mkdirSync(dirname(join(home, link)), { recursive: true });
    symlinkSync(folder, join(home, link));
  }
  writeFileSync(join(home, "keelson"), `#!/bin/sh\nexec "${process.execPath}" "${KEELSON}" "$@"\n`, { mode: 0o755 });
  const env = {
    ...helmEnvironment(plane),
    IMAGE: "registry.example/keelson",
    PATH: `${home}:${dirname(program("helm"))}:${process.env.PATH}`,
  };
  const [kyverno, keelson] = [new Workloads(plane, "kyverno", standIn.binary), new Workloads(plane, "keelson")];
  running = Promise.all([kyverno, keelson].map((workloads) => workloads.run(ending.signal)));
  const timeline = [];
  const follow = async (commands) => {
    for (const command of commands) {
      timeline.push(`${new Date().toISOString()} ${command}`);
      const { code, stdout, stderr } = await run("bash", ["-c", command], { env, cwd: home, timeoutMs: 240_000 });
      expect(
        code,
        [command, stdout, stderr, kyverno.failures, keelson.failures, keelson.logs.slice(-3000)].join("\n"),
      ).toBe(0);
    }
  };
  const reportOwner = async (manager) =>
    waitUntil(
      `a report by ${manager}`,
      async () =>
        (await plane.api.list(target("wgpolicyk8s.io/v1alpha2", "ClusterPolicyReport"))).some(
          ({ metadata, results }) =>
            metadata.labels["app.kubernetes.io/managed-by"] === manager &&
            results.some(({ policy, result }) => policy === "owner" && result === "fail"),
        ),
      { timeoutMs: 120_000, intervalMs: 500 },
    );

  await helm(
    plane,
    "install",
    "kyverno",
    standIn.chart,
    "-n",
    "kyverno",
    "--create-namespace",
    "--set=nameOverride=kyverno",
    "--wait",
  );
  await installPolicies(plane, ...policies);
  await plane.api.create(target("v1", "Namespace", "early"));
  const early = await waitUntil("the first generated object", () => plane.api.get(configMap("made", "early")));
  await reportOwner("kyverno");

  const calm = new AbortController();
  const loads = Promise.all([
    load(100, (turn) => podOf(`good-${turn}`, { team: "a" }), calm.signal),
    load(100, (turn) => podOf(`bad-${turn}`, {}), calm.signal),
    load(700, (turn) => target("v1", "Namespace", `new-${turn}`), calm.signal),
  ]);
  try {
    await follow(there);
    await reportOwner("keelson");
    await follow(back);
  } finally {
    calm.abort();
  }
  const [good, bad, namespaces] = await loads;
  await reportOwner("kyverno");
  console.log(`${good.length} good Pods and ${namespaces.length} namespaces were created`);

  expect([good.length > 100, namespaces.length > 20, bad]).toEqual([true, true, []]);
  const stored = await plane.api.list(target("v1", "Pod", "", "default"));
  expect(
    stored.filter(({ metadata, spec }) => !metadata.labels?.team || spec.containers[0].args.join() !== "own,mutated"),
  ).toEqual([]);
  const lacking = async () => {
    const made = (await plane.api.list(target("v1", "ConfigMap"), { fieldSelector: "metadata.name=made" })).map(
      ({ data }) => data.for,
    );
    return namespaces
      .filter(({ metadata }) => !made.includes(metadata.name))
      .map(({ metadata }) => `${metadata.creationTimestamp} ${metadata.name}`);
  };
  expect(`${kyverno.logs}${keelson.logs}`.match(/.*deleted a generated object.*/g)).toBeNull();
  await expect.poll(lacking, { timeout: 60_000, interval: 500, message: timeline.join("\n") }).toEqual([]);
  expect((await plane.api.get(early)).metadata.uid).toBe(early.metadata.uid);
});
