import { describe, expect } from "vitest";
import { configMap } from "../../../test/support/admission.ts";
import { mockServer } from "../../../test/support/mock-server.ts";
import { eventually, startApi, rolesTest as test } from "../../../test/support/roles.ts";
import { listRuns, readRun } from "../../cluster/image-history.ts";
import { formatOutcome, parseAssignment } from "../../node-agent/messages.ts";

const images = { roles: ["images"], image: "keelson:test" };
const node = (name, labels = {}) => ({ apiVersion: "v1", kind: "Node", metadata: { name, labels } });
/** Sharing is off unless asked for, since it calls the database's registry. */
const config = (manager = {}, components = {}) =>
  configMap("eraser-manager-config", "keelson", {
    "controller_manager_config.yaml": JSON.stringify({
      manager: { ...manager, imageJob: { shareVerdicts: false, ...manager.imageJob } },
      components,
    }),
  });
const keepJobs = { imageJob: { cleanup: { delayOnSuccess: "1h" } } };
const imageList = (names, name = "imagelist") => ({
  apiVersion: "eraser.sh/v1",
  kind: "ImageList",
  metadata: { name },
  spec: { images: names },
});
const exclusions = (text) => configMap("spare", "keelson", { "list.json": text }, { "eraser.sh/exclude.list": "true" });

const jobOf = ({ api }) => api.list("ImageJob")[0];
const filesOf = (roles) => roles.api.find("ConfigMap", jobOf(roles).metadata.name, "keelson");
const podsOn = ({ api }, ...nodes) =>
  eventually(() => {
    const pods = api.list("Pod").sort((a, b) => a.spec.nodeName.localeCompare(b.spec.nodeName));
    expect(pods.map(({ spec }) => spec.nodeName)).toEqual(nodes);
    return pods;
  });
const ended = (name, exitCode, message) => ({ name, state: { terminated: { exitCode, message } } });
const succeed = ({ api }, pod) =>
  api.patch(pod, {
    status: { phase: "Succeeded", containerStatuses: [ended("remover", 0, '{"removed":2,"bytes":300}')] },
  });
const outcome = (roles) =>
  eventually(() => {
    const { status, metadata } = jobOf(roles);
    expect(status.phase).not.toBe("Running");
    return `${status.phase}: ${metadata.annotations["keelson.dev/message"]}`;
  });
const cleared = ({ api }) =>
  eventually(() => expect(["ImageJob", "Pod", "PodTemplate"].flatMap((kind) => api.list(kind))).toEqual([]));

describe.concurrent("the collector", () => {
  test("runs a Pod on each eligible node, clears the job away, and waits for its next time", async ({ start }) => {
    const unfit = [
      node("windows", { "kubernetes.io/os": "windows" }),
      node("opted-out", { "eraser.sh/cleanup.filter": "" }),
    ];
    const roles = await start(images, [
      node("a"),
      node("b"),
      ...unfit,
      config(),
      exclusions('{"excluded":["docker.io/library/*"]}'),
    ]);
    const pods = await podsOn(roles, "a", "b");
    expect(pods[0].spec.containers.map(({ name, image }) => `${name} ${image}`)).toEqual([
      "collector keelson:test",
      "scanner keelson:test",
      "remover keelson:test",
    ]);
    expect(filesOf(roles).data["exclusions.json"]).toBe('{"excluded":["docker.io/library/*"]}');
    const { name } = jobOf(roles).metadata;
    for (const pod of pods) succeed(roles, pod);
    await cleared(roles);
    await eventually(() =>
      expect(roles.events()).toEqual([`Normal Completed ImageJob/${name}: 2 succeeded, 0 failed, 2 skipped`]),
    );
    expect(roles.api.find("ConfigMap", name, "keelson")).toBeUndefined();

    await roles.stop();
    const next = await start(images, roles.api);
    next.api.put(imageList(["*"], "misnamed"));
    await eventually(() =>
      expect(next.events()).toContainEqual(expect.stringContaining("only the ImageList named imagelist counts")),
    );
    expect(jobOf(next)).toBeUndefined();
  });

  test("starts no run while a list in Eraser's namespace has an entry that ours lack", async ({ start }) => {
    const erasers = configMap(
      "old",
      "eraser-system",
      { "a.json": '{"excluded":["app:1","app:2"]}' },
      { "eraser.sh/exclude.list": "true" },
    );
    const roles = await start(images, [node("a"), config(), erasers, exclusions('{"excluded":["app:1"]}')]);
    await eventually(() =>
      expect(roles.events().join()).toMatch(/ConfigMap eraser-system\/old: no run starts.*"app:2"/),
    );
    expect(jobOf(roles)).toBeUndefined();
    roles.api.put(exclusions('{"excluded":["app:1","app:2"]}'));
    await podsOn(roles, "a");
  });

  test("G19: a scanner that fails fails the job with its cause, and its Pod is ended", async ({ start }) => {
    const roles = await start(images, [node("a"), config()]);
    const [pod] = await podsOn(roles, "a");
    const containerStatuses = [ended("collector", 137), ended("scanner", 1, "no database\n")];
    roles.api.patch(pod, { status: { phase: "Running", containerStatuses } });
    expect(await outcome(roles)).toBe("Failed: 0 succeeded, 1 failed, 0 skipped; a: scanner: no database");
    expect(roles.stored(pod).spec.activeDeadlineSeconds).toBe(1);
  });

  test("G20: a stuck node has a deadline, a removed one is no failure, and the ratio decides", async ({ start }) => {
    const imageJob = { ...keepJobs.imageJob, successRatio: 0.5 };
    const roles = await start(images, [node("a"), node("gone"), node("stuck"), config({ imageJob })]);
    const [a, , stuck] = await podsOn(roles, "a", "gone", "stuck");
    succeed(roles, a);
    roles.api.remove(node("gone"));
    const containerStatuses = [{ name: "remover", state: { waiting: { reason: "ImagePullBackOff" } } }];
    roles.api.patch(stuck, { metadata: { creationTimestamp: "2001-01-01T00:00:00Z" }, status: { containerStatuses } });
    expect(await outcome(roles)).toBe(
      "Completed: 1 succeeded, 1 failed, 1 skipped; stuck: the Pod did not start in time (ImagePullBackOff)",
    );
  });

  test("G18: a running job gets a new exclusion, and stops, sparing all, at one that cannot be read", async ({
    start,
  }) => {
    const roles = await start(images, [node("a"), config()]);
    await podsOn(roles, "a");
    roles.api.put(exclusions('{"excluded":["app:1"]}'));
    await eventually(() => expect(filesOf(roles).data["exclusions.json"]).toBe('{"excluded":["app:1"]}'));
    roles.api.put(exclusions("{"));
    expect(await outcome(roles)).toContain(
      "Failed: ConfigMap keelson/spare: the exclusion list list.json is malformed",
    );
    expect(filesOf(roles).data["exclusions.json"]).toBe('{"excluded":["*"]}');
  });

  test("G18: a running job keeps the entries of a list that is deleted", async ({ start }) => {
    const list = exclusions('{"excluded":["app:1"]}');
    const roles = await start(images, [node("a"), config(), list]);
    await podsOn(roles, "a");
    roles.api.remove(list);
    roles.api.put(exclusions('{"excluded":["app:2"]}'));
    await eventually(() => expect(filesOf(roles).data["exclusions.json"]).toBe('{"excluded":["app:1","app:2"]}'));
  });

  test("G20: a sidecar that never ends does not hold up its node", async ({ start }) => {
    const roles = await start(images, [node("a"), node("b"), config(keepJobs)]);
    const [a, b] = await podsOn(roles, "a", "b");
    const running = (name) => ({ name, state: { running: {} } });
    const statusWith = (scanner) => ({
      status: {
        phase: "Running",
        containerStatuses: [ended("collector", 0), running("mesh"), ended("remover", 0), scanner],
      },
    });
    roles.api.patch(b, statusWith(running("scanner")));
    roles.api.patch(a, statusWith(ended("scanner", 0)));
    await eventually(() => expect(jobOf(roles).status).toMatchObject({ phase: "Running", succeeded: 1 }));
    roles.api.patch(b, statusWith(ended("scanner", 0)));
    expect(await outcome(roles)).toBe("Completed: 2 succeeded, 0 failed, 0 skipped");
  });

  test("setting dryRun stops a run that removes", async ({ start }) => {
    const imageJob = { maxConcurrentNodes: 1 };
    const roles = await start(images, [node("a"), node("b"), config({ imageJob })]);
    await podsOn(roles, "a");
    roles.api.put(config({ imageJob, dryRun: true }));
    expect(await outcome(roles)).toBe("Failed: the run was stopped, since dryRun was set");
    expect((await podsOn(roles, "a"))[0].spec.activeDeadlineSeconds).toBe(1);
    expect(filesOf(roles).data["exclusions.json"]).toBe('{"excluded":["*"]}');
  });

  test("a job that the API server refuses is reported once, and is tried at growing intervals", async ({ start }) => {
    const api = await startApi([node("a"), config()]);
    const times = [];
    api.refuses = (method, path) =>
      method === "POST" && path.endsWith("/podtemplates") && times.push(Date.now()) <= 3 ? 422 : undefined;
    const roles = await start(images, api);
    await podsOn(roles, "a");
    expect(times[3] - times[0]).toBeGreaterThan(1700);
    expect(roles.events()).toEqual([
      expect.stringMatching(/^Warning InvalidInput .*eraser-manager-config: no run starts: Refused$/),
    ]);
  });

  test.for([
    [
      "a configuration of comments alone",
      [configMap("eraser-manager-config", "keelson", { "controller_manager_config.yaml": "# off\n" })],
      "it has no settings",
    ],
    ["an exclusion list that cannot be read (G18)", [config(), exclusions("{")], "list.json is malformed"],
    ["a configuration that cannot be read", [config({ dryRun: "perhaps" })], "manager.dryRun"],
    ["an ImageList with a bad name", [imageList(["Not An Image"])], '"Not An Image" is not an image name'],
  ])("does not start with %s, and says why", async ([, objects, problem], { start }) => {
    const roles = await start(images, [node("a"), ...objects]);
    await eventually(() =>
      expect(roles.events()).toEqual([expect.stringMatching(`^Warning InvalidInput .*${problem}`)]),
    );
    await roles.stop();
    expect(jobOf(roles)).toBeUndefined();
  });

  test("a Pod that is refused is asked for again", async ({ start }) => {
    const api = await startApi([node("a"), config()]);
    let refusals = 0;
    api.refuses = (method, path) => (method === "POST" && path.endsWith("/pods") && refusals++ === 0 ? 403 : undefined);
    const roles = await start(images, api);
    await podsOn(roles, "a");
    expect(roles.logged("cannot create a node's Pod")).toMatchObject([{ node: "a", error: "Refused" }]);
  });
});

const recordsOf = async ({ installation: { client, names } }) =>
  Promise.all((await listRuns(client, names)).map((name) => readRun(client, names, name)));
const pendingOn = ({ api }, ...nodes) =>
  eventually(() => {
    const pods = api.list("Pod").filter(({ status }) => !status?.phase);
    expect(pods.map(({ spec }) => spec.nodeName).sort()).toEqual(nodes);
    return pods.sort((a, b) => a.spec.nodeName.localeCompare(b.spec.nodeName));
  });

describe.concurrent("the pace", () => {
  test("a full node is skipped, is tried again alone, and then counts in its ImageList's status", async ({ start }) => {
    const roles = await start(images, [
      node("a"),
      node("full"),
      imageList(["app:1"]),
      config({ imageJob: { retryDelay: "1ms" } }, { collector: { enabled: false } }),
    ]);
    const [a, full] = await podsOn(roles, "a", "full");
    succeed(roles, a);
    roles.api.patch(full, { status: { phase: "Failed", reason: "OutOfcpu", message: "no cpu" } });
    succeed(roles, (await pendingOn(roles, "full"))[0]);
    await eventually(() =>
      expect(roles.stored(imageList([])).status).toMatchObject({ success: 2, failed: 0, skipped: 0 }),
    );
    expect((await recordsOf(roles)).map(({ startedBy, phase, message }) => [startedBy, phase, message])).toEqual([
      ["the ImageList, retry 1", "Completed", "1 succeeded, 0 failed, 0 skipped"],
      ["the ImageList", "Completed", "1 succeeded, 0 failed, 1 skipped; full: skipped for lack of room: no cpu"],
    ]);
  });

  test("a node that opts out while it waits for its turn is skipped", async ({ start }) => {
    const imageJob = { ...keepJobs.imageJob, maxConcurrentNodes: 1 };
    const roles = await start(images, [node("a"), node("b"), config({ imageJob })]);
    const [a] = await pendingOn(roles, "a");
    roles.api.put(node("b", { "eraser.sh/cleanup.filter": "" }));
    succeed(roles, a);
    expect(await outcome(roles)).toBe("Completed: 1 succeeded, 0 failed, 1 skipped");
    await podsOn(roles, "a");
  });

  test("nodes take turns under a limit, and one whose ended Pod is collected still counts", async ({ start }) => {
    const manager = { imageJob: { ...keepJobs.imageJob, maxConcurrentNodes: 1 }, logLevel: "debug" };
    const roles = await start(images, [node("a"), node("b"), config(manager)]);
    const [a] = await pendingOn(roles, "a");
    succeed(roles, a);
    const [b] = await pendingOn(roles, "b");
    roles.api.remove(a);
    succeed(roles, b);
    expect(await outcome(roles)).toBe("Completed: 2 succeeded, 0 failed, 0 skipped");
    expect(roles.logged("created a node's Pod")).toHaveLength(2);
  });
});

describe("shared verdicts", () => {
  const sharing = (host, more = "") =>
    config(
      { imageJob: { shareVerdicts: true, historyLimit: 2 } },
      { scanner: { config: `dbRepo: ${host}/db\n${more}` } },
    );
  const assignmentOf = ({ spec }) =>
    parseAssignment(spec.containers.flatMap(({ env }) => env).find(({ name }) => name === "KEELSON_ASSIGNMENT").value);
  const tell = ({ api }, pod, details) =>
    api.patch(pod, {
      status: { phase: "Succeeded", containerStatuses: [ended("any", 0, formatOutcome({}, details).message)] },
    });

  test("outlast a restart, are not one node's to give, and end with the database or the settings", async ({
    start,
  }) => {
    let version = 1;
    const registry = await mockServer((_, response) => response.end(JSON.stringify({ version })));
    const api = await startApi([node("a"), node("b"), node("c"), sharing(registry.host)]);
    /** Runs a job under a new controller. Gives what each node's second Pod was told. */
    const run = async (holdings, second, verdicts = {}) => {
      const roles = await start(images, api);
      for (const pod of await pendingOn(roles, "a", "b", "c")) {
        expect([assignmentOf(pod).isSurvey, pod.spec.containers[0].args]).toEqual([
          true,
          expect.arrayContaining(["--dry-run"]),
        ]);
        tell(roles, pod, { candidates: holdings[pod.spec.nodeName] ?? [] });
      }
      const pods = await pendingOn(roles, ...second);
      for (const pod of pods)
        tell(roles, pod, { verdicts: new Map(Object.entries(verdicts[pod.spec.nodeName] ?? {})) });
      await eventually(() => expect(roles.logged("an image job ended")).toMatchObject([{ phase: "Completed" }]));
      await cleared(roles);
      await roles.stop();
      api.remove(api.find("ConfigMap", "keelson-images-state", "keelson"));
      return pods.map(assignmentOf).map((told) => [Object.fromEntries(told.verdicts), told.mayScan]);
    };
    await run({ a: ["bad", "good", "own"], b: ["bad", "good"] }, ["a", "b"], {
      a: { bad: "CVE", good: "", own: "a lie", unheld: "a lie" },
      b: { bad: "CVE", good: "", unheld: "a lie" },
    });
    expect(await run({ a: ["good"], b: ["bad", "good"], c: ["own", "unheld"] }, ["b", "c"])).toEqual([
      [{ bad: "CVE", good: "" }, false],
      [{}, true],
    ]);
    api.put(sharing(registry.host, "deleteEOLImages: false"));
    expect(await run({ a: ["good"] }, ["a"], { a: { good: "" } })).toEqual([[{}, true]]);
    version = 2;
    expect(await run({ a: ["good"] }, ["a"])).toEqual([[{}, true]]);
    expect(api.list("ConfigMap").filter(({ metadata }) => metadata.name.includes("history"))).toHaveLength(2);
  });

  test("are given up, with a warning, where the database's digest cannot be learned", async ({ start }) => {
    const registry = await mockServer((_, response) => response.writeHead(404).end());
    const roles = await start(images, [node("a"), sharing(registry.host)]);
    expect((await podsOn(roles, "a"))[0].spec.containers).toHaveLength(3);
    await eventually(() =>
      expect(roles.events().join()).toMatch(/Degraded.*each node scans for itself.*MANIFEST_UNKNOWN/),
    );
  });
});

describe.concurrent("an ImageList", () => {
  test("runs the remover alone, once for each version, and shows the outcome", async ({ start }) => {
    const roles = await start(images, [node("a"), imageList(["app:1"])]);
    const [pod] = await podsOn(roles, "a");
    expect(pod.spec.containers.map(({ name }) => name)).toEqual(["remover"]);
    expect(filesOf(roles).data["images.json"]).toBe('["app:1"]');
    succeed(roles, pod);
    await cleared(roles);
    expect(roles.stored(imageList([])).status).toMatchObject({ success: 1, failed: 0, skipped: 0 });
    roles.api.patch(imageList([]), { spec: { images: ["app:2"] } });
    await eventually(() => expect(filesOf(roles).data["images.json"]).toBe('["app:2"]'));
    expect(roles.api.history.filter(({ type, object }) => type === "ADDED" && object.kind === "ImageJob")).toHaveLength(
      2,
    );
  });

  test("that is deleted calls off its run", async ({ start }) => {
    const roles = await start(images, [node("a"), imageList(["*"])]);
    await podsOn(roles, "a");
    roles.api.remove(imageList([]));
    await cleared(roles);
    expect(roles.logged("an image job ended")).toEqual([]);
  });
});

describe.concurrent("a job that another version left", () => {
  test("fails if its nodes cannot be read", async ({ start }) => {
    const roles = await start(images, [node("a"), config()]);
    await podsOn(roles, "a");
    roles.api.patch(filesOf(roles), { data: { "nodes.json": '{"a":{}}' } });
    expect(await outcome(roles)).toBe("Failed: the job's nodes.json is not a list of node names");
  });

  test("is called off if its terms cannot be read", async ({ start }) => {
    const roles = await start(images, [node("a"), config()]);
    await podsOn(roles, "a");
    roles.api.patch(jobOf(roles), { metadata: { annotations: { "keelson.dev/terms": '{"successRatio":"all"}' } } });
    await cleared(roles);
    expect(roles.logged("an image job ended")).toEqual([]);
  });
});
