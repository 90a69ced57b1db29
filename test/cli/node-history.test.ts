import { expect, onTestFinished, test } from "vitest";
import { packRun } from "../../src/cluster/image-history.ts";
import { ApiServer } from "../support/api-server.ts";
import { KEELSON } from "../support/keelson.ts";
import { run } from "../support/process.ts";

const labels = { "app.kubernetes.io/managed-by": "keelson" };
const lease = {
  apiVersion: "coordination.k8s.io/v1",
  kind: "Lease",
  metadata: { name: "keelson", namespace: "keelson", labels: { ...labels, "keelson.dev/product": "keelson" } },
};
const image = (name, id, cause) => ({ name, id: id.repeat(12), bytes: 54_200_000, outcome: "removed", cause });
const nodes = [
  { node: "a", images: [image("web:1", "a", "CVE-1 (HIGH)\u001b[2J"), image("db:1", "b", "unused")] },
  { node: "b", problem: "scanner: no database", images: [] },
];

function record(job, day, stored) {
  const endedAt = `2030-01-0${day}T00:00:00Z`;
  const outcome = { phase: "Failed", message: "1 succeeded, 1 failed, 0 skipped", dryRun: false, nodes };
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: {
      name: `keelson-history-${job}`,
      namespace: "keelson",
      labels: { ...labels, "keelson.dev/image-store": "history" },
      annotations: { "keelson.dev/ended-at": endedAt },
    },
    binaryData: { run: stored ?? packRun({ job, startedBy: "the schedule", startedAt: endedAt, endedAt, ...outcome }) },
  };
}

test("node history shows runs by node, narrows them, and names a record that it cannot read", async () => {
  const api = await new ApiServer().start([lease, record("late", 3), record("early", 2), record("damaged", 1, "AAAA")]);
  onTestFinished(() => api.stop());
  const history = (...args) =>
    run(process.execPath, [KEELSON, "node", "history", `--kubeconfig=${api.kubeconfig}`, ...args]);
  const [last, narrowed] = await Promise.all([
    history("--last=1"),
    history(`--image=sha256:${"b".repeat(64)}`, "-o", "json"),
  ]);
  expect(last).toEqual({
    code: 0,
    stderr: "",
    stdout: `2030-01-03T00:00:00Z late, by the schedule: Failed
  1 succeeded, 1 failed, 0 skipped
  a
    removed        54.2 MB  aaaaaaaaaaaa  web:1  (CVE-1 (HIGH)\\u001b[2J)
    removed        54.2 MB  bbbbbbbbbbbb  db:1  (unused)
  b: scanner: no database
  removed 2 listed images, 108.4 MB
`,
  });
  expect(narrowed).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("keelson/keelson-history-damaged is damaged"),
  });
  expect(JSON.parse(narrowed.stdout).runs).toMatchObject(
    ["early", "late"].map((job) => ({ job, nodes: [{ node: "a", images: [{ name: "db:1" }] }] })),
  );
});
