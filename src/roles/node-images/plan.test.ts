import { existsSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { corpusPath } from "../../../test/support/corpus.ts";
import { parseImagesConfig } from "./config.ts";
import { planNext, planProgress, planRetry, totalsOf } from "./plan.ts";

const HOUR = 3_600_000;
const terms = { successRatio: 1, nodeDeadlineMs: HOUR };
const later = "manager: {scheduling: {beginImmediately: false}}";

test.each([
  ["the first run is at once", "", {}, undefined, "start"],
  ["or else the interval is counted from now", later, {}, undefined, "begin counting"],
  ["and is not counted again after a restart", later, { since: 23 * HOUR }, undefined, "wait"],
  ["a restart does not run at once again", "", { since: 23 * HOUR, hasCollected: true }, undefined, "wait"],
  ["the interval has passed", "", { since: 0, hasCollected: true }, undefined, "start"],
  ["a disabled collector never starts", "components: {collector: {enabled: false}}", {}, undefined, "wait"],
  ["a changed ImageList starts", "components: {collector: {enabled: false}}", { imageList: "u/1" }, "u/2", "start"],
  [
    "one that was carried out does not",
    "components: {collector: {enabled: false}}",
    { imageList: "u/2" },
    "u/2",
    "wait",
  ],
])("%s", (_name, config, state, imageList, expected) =>
  expect(planNext(parseImagesConfig(config), state, imageList, 24 * HOUR).type).toBe(expected),
);

test.each([
  ["waits for its hour, in its zone", "2030-07-01T12:00Z", "2030-07-01T12:00Z", "2030-07-02T01:00Z"],
  ["which follows the clocks", "2030-01-01T12:00Z", "2030-01-01T12:00Z", "2030-01-02T02:00Z"],
  ["starts a little late", "2030-07-01T12:00Z", "2030-07-02T01:30Z", "start"],
  ["leaves out a time that is long past", "2030-07-01T12:00Z", "2030-07-02T09:00Z", "2030-07-03T01:00Z"],
  ["does not start twice", "2030-07-02T01:00Z", "2030-07-02T01:00Z", "2030-07-03T01:00Z"],
])("a cron schedule %s", (_name, since, now, expected) => {
  const config = parseImagesConfig("manager: {scheduling: {cron: '0 3 * * *', timeZone: Europe/Berlin}}");
  const next = planNext(config, { since: Date.parse(since) }, undefined, Date.parse(now));
  if (expected === "start") expect(next.terms.dueMs).toBe(Date.parse("2030-07-02T01:00Z"));
  else expect(Date.parse(now) + next.ms).toBe(Date.parse(expected));
});

test("full nodes are tried five more times, at doubling delays, unless their ImageList has changed", () => {
  const config = parseImagesConfig("components: {collector: {enabled: false}}");
  const delays = [];
  for (let last = { imageList: "u/1" }; ; ) {
    const totals = totalsOf(last, { succeeded: 0, failed: 0, skipped: 1 });
    const imageListRetry = planRetry(last, totals, ["a"], config.retryDelayMs, 0);
    if (!imageListRetry) break;
    const state = { imageList: "u/1", imageListRetry };
    const { ms } = planNext(config, state, "u/1", 0);
    const next = planNext(config, state, "u/1", ms);
    expect([next.onlyOn, planNext(config, { ...state, imageList: "u/2" }, "u/2", ms).type]).toEqual([["a"], "wait"]);
    delays.push(ms / 60_000);
    last = next.terms;
  }
  expect(delays).toEqual([10, 20, 40, 80, 160]);
});

test("a key that overrides a merged one is not written twice", () => {
  const text =
    "---\ncomponents:\n  collector: {limit: &l {mem: 1Gi, cpu: 1}}\n  remover: {limit: {<<: *l, cpu: 2}}\n---\n";
  expect(parseImagesConfig(text).resources.remover.limits).toEqual({ memory: "1Gi", cpu: "2" });
});

test("v1alpha1 calls the remover the eraser", () => {
  const text = "apiVersion: eraser.sh/v1alpha1\nmanager: {runtime: crio}\ncomponents: {eraser: {limit: {mem: 1Gi}}}";
  const { resources, runtime } = parseImagesConfig(text);
  expect([resources.remover.limits, runtime.name]).toEqual([{ memory: "1Gi" }, "crio"]);
});

test.each([
  ["DEBUG", "debug", 0],
  ["warning", "warn", 0],
  ["dpanic", "error", 0],
  ["loud", "info", 1],
])("the log level %s is %s", (written, expected, count) => {
  const { logLevel, warnings } = parseImagesConfig(`manager: {logLevel: ${written}}`);
  expect([logLevel, warnings.length]).toEqual([expected, count]);
});

test.each([
  ["{}", true],
  ["{volumes: [{name: a, hostPath: {path: /etc/pki}}]}", true],
  ["{volumes: [{name: a, hostPath: {path: /var/lib/trivy/}}]}", false],
  ["{volumes: [{name: a, hostPath: {path: /var/lib/trivy/db}}]}", false],
  ["{image: {repo: example.com/scan}}", false],
])("the scanner %s shares its verdicts: %s", (scanner, expected) =>
  expect(parseImagesConfig(`components: {scanner: ${scanner}}`).scanner.sharesVerdicts).toBe(expected),
);

function progress(phases, successRatio, nowMs) {
  const nodes = phases.map((_, i) => `node-${i}`);
  const runs = new Map(
    nodes.map((node, i) => [
      node,
      { phase: phases[i], createdMs: 0, failure: phases[i] === "Failed" ? "cause" : "", waiting: "" },
    ]),
  );
  return planProgress({ terms: { ...terms, successRatio }, nodes, runs, launches: new Map(), nowMs });
}

test("G20: one failure among 273 nodes is a success ratio of 272 in 273", () => {
  const phases = ["Failed", ...Array(272).fill("Succeeded")];
  expect([0.99, 1].map((ratio) => progress(phases, ratio, 0).phase)).toEqual(["Completed", "Failed"]);
});

test("G20: every job has ended by its deadline, and is woken for it", () => {
  const property = fc.property(
    fc.array(fc.constantFrom("Pending", "Running", "Succeeded", "Failed", "Unknown")),
    fc.nat(HOUR),
    (phases, nowMs) => {
      const { phase, waitMs } = progress(phases, 1, nowMs);
      if (phase === "Running") expect(nowMs + waitMs).toBeLessThanOrEqual(HOUR);
      expect(progress(phases, 1, HOUR).phase).toBe(
        phases.every((each) => each === "Succeeded") ? "Completed" : "Failed",
      );
    },
  );
  fc.assert(property, { seed: 1 });
});

test("a Pod that is refused is asked for until its node's time is up", () => {
  const at = (nowMs) =>
    planProgress({
      terms,
      nodes: ["a"],
      runs: new Map(),
      launches: new Map([["a", { atMs: 0, refusal: "quota" }]]),
      nowMs,
    });
  expect(at(1000).toLaunch).toEqual(["a"]);
  expect(at(HOUR)).toMatchObject({
    phase: "Failed",
    toLaunch: [],
    failures: new Map([["a", "the Pod was refused: quota"]]),
  });
});

test.each([
  ["manager: {imageJob: {successRatio: 80}}", "manager.imageJob.successRatio: expected a number from 0 to 1"],
  ["manager: {nodeFilters: {}}", "manager.nodeFilters: unknown field"],
  ["manager: {nodeFilter: {selectors: ['a b']}}", "manager.nodeFilter.selectors: cannot read"],
  ["manager: {scheduling: {repeatInterval: 0s}}", "manager.scheduling.repeatInterval: expected a duration"],
  ["manager: {runtime: {address: 'tcp://host'}}", "manager.runtime.address"],
  ["components: {remover: {limit: {mem: lots}}}", "components.remover.limit.mem"],
  ["components: {scanner: {config: 'timeout: 3'}}", "components.scanner.config: timeout: expected a map"],
  ["manager: {extraScannerVolumes: [{name: a}]}", "use components.scanner.volumes"],
  ["components: {eraser: {}}", "components.eraser: unknown field"],
  ["manager: {scheduling: {cron: '0 3 * *'}}", "manager.scheduling.cron: expected 5 fields"],
  ["manager: {scheduling: {cron: '0 3 30 2 *'}}", "manager.scheduling.cron: that date never comes"],
  ["manager: {scheduling: {cron: '@every 1h'}}", "use repeatInterval"],
  [
    "manager: {scheduling: {cron: '@daily', timeZone: Mars/Olympus}}",
    'timeZone: expected a name such as Europe/Berlin, found "Mars/Olympus"',
  ],
  ["manager: {scheduling: {timeZone: UTC}}", "it needs a cron schedule"],
  ["manager: {imageJob: {maxConcurrentNodes: 0.5}}", "maxConcurrentNodes: expected a whole number"],
  ["manager: {minimumImageAge: 10}", "manager.minimumImageAge: expected a duration"],
  ["manager: {dryRun: true}\nmanager: {minimumImageAge: 2h}", "line 2: manager is written twice"],
  ["manager:\n  dryRun: true\n  logLevel: info\n  dryRun: false\n", "line 4: dryRun is written twice"],
  ['components: {scanner: {config: "dbRepo: a\\ndbRepo: b"}}', "scanner.config: line 2: dbRepo is written twice"],
  ["kind: EraserConfig\n---\nmanager: {dryRun: true}", "expected one YAML document, found 2"],
  ["components: {scanner: {image: example.com/scan}}", "components.scanner.image: expected a map"],
  ["components: {scanner: {image: {repository: example.com/scan}}}", "scanner.image.repository: unknown field"],
  ["components: {remover: {enabled: false}}", "components.remover.enabled: to remove nothing, set manager.dryRun"],
  ["apiVersion: eraser.sh/v1alpha1\ncomponents: {eraser: {}, remover: {}}", "components.eraser already sets it"],
  ["manager: {profile: {enable: true}}", "manager.profile.enable: unknown field"],
  ["kind: ConfigMap", "kind: expected one of EraserConfig"],
])("%s is refused", (text, problem) => expect(() => parseImagesConfig(text)).toThrow(problem));

const erasers = corpusPath("eraser/manager_config.yaml");

test.skipIf(!existsSync(erasers))(
  "Eraser's own configuration in the corpus gets Keelson's image and enough memory",
  () => {
    const { scanner, resources, warnings } = parseImagesConfig(readFileSync(erasers, "utf8"));
    expect(scanner.customImage).toBeUndefined();
    expect(resources.remover).toEqual({ requests: { memory: "25Mi" }, limits: { memory: "128Mi" } });
    expect(warnings).toHaveLength(4);
  },
);
