import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { packAssignment, parseDetails } from "../../src/node-agent/messages.ts";
import { KEELSON } from "../support/keelson.ts";
import { Daemon, freePort, run } from "../support/process.ts";
import { program } from "../support/programs.ts";
import { LOGIN, Registry } from "../support/registry.ts";
import { waitUntil } from "../support/wait.ts";
import { Containerd, SANDBOX_IMAGE } from "./support/containerd.ts";
import { startPinningProxy, startVolumeProxy } from "./support/cri-proxy.ts";
import { MockCrio } from "./support/crio.ts";
import { alpine, alpineFiles, mended, sleeper } from "./support/images.ts";
import { pushDatabase, pushImage } from "./support/published.ts";
import { writeTrivyDatabase } from "./support/trivy-database.ts";

const containerd = new Containerd();
const named = (name) => `registry.test/${name}:1`;
const plain = (name, ...aliases) => ({ names: [named(name), ...aliases], files: { name } });
const vulnerable = alpine(named("vulnerable"), { critical: "1.0-r0" });
const clean = alpine(named("clean"), { critical: "2.0-r0" });
const scratch = () => mkdtempSync(join(tmpdir(), "agent-"));
const database = writeTrivyDatabase(scratch());

const secrets = scratch();
const withLogin = [`--pull-secrets-folder=${secrets}`];
let registry: Registry;

const nodeArgs = (command, ...args) => [KEELSON, "node", command, `--cri-socket=${containerd.socket}`, ...args];
const node = (args, env) => run(process.execPath, nodeArgs(...args), { env });
const left = async () =>
  (await containerd.tags())
    .map((tag) => tag.replace(/^registry\.test\/|:1$/g, ""))
    .filter((name) => name !== "sandbox");

/** Runs a Pod's containers as processes. `scanner` is the scanner's settings, a shell script, or false for none. */
async function runJob({ scanner, script, exclude = [], env, args = [], scannerArgs = [] }) {
  const shared = scratch();
  const common = (stage) => [`--shared-folder=${shared}`, `--termination-log=${join(shared, `${stage}.out`)}`, ...args];
  const exclusions = exclude.map((entry) => `--exclude=${entry}`);
  writeFileSync(join(shared, "scanner.yaml"), JSON.stringify({ cacheDir: database, ...scanner }));
  const [collector, scanning, remover] = await Promise.all([
    node(["collect", ...common("collector"), ...exclusions, ...(scanner || script ? [] : ["--scan-disabled"])]),
    script
      ? run("sh", ["-ec", script], { cwd: shared })
      : scanner &&
        node(["scan", ...common("scanner"), `--scanner-config=${join(shared, "scanner.yaml")}`, ...scannerArgs], env),
    node(["remove", "--from-pipe", ...common("remover"), ...exclusions]),
  ]);
  const outcome = (stage) => readFileSync(join(shared, `${stage}.out`), "utf8");
  return {
    collector,
    scanning,
    remover,
    outcome,
    details: (stage) => parseDetails(JSON.parse(outcome(stage)).details),
  };
}

beforeAll(async () => {
  await containerd.start();
  await containerd.add(sleeper(SANDBOX_IMAGE));
  const folder = scratch();
  const startDaemon = (name, command, args) => new Daemon(command, args, join(folder, name));
  registry = await Registry.start({ folder, startDaemon }, true);
  writeFileSync(join(secrets, "1.dockerconfigjson"), JSON.stringify({ auths: { [registry.host]: { auth: LOGIN } } }));
});
beforeEach(async () => {
  for (const { id, tags } of await containerd.cri.images())
    if (!tags.includes(SANDBOX_IMAGE)) await containerd.cri.remove(id);
});
afterAll(() => Promise.all([containerd.stop(), registry?.daemon.stop()]));

async function pull(image) {
  await pushImage(registry, image);
  await containerd.pull(image.names[0], "reader", "secret");
}
const published = (name) => `${registry.host}/${name}:1`;
const idOf = async (name) => (await containerd.cri.images()).find(({ tags }) => tags.includes(name)).id;

/** Leaves containerd with no trace of where the image's unpacked files are. */
async function loseSnapshot(name) {
  const labels = ["overlayfs", "native"].map((snapshotter) => `containerd.io/gc.ref.snapshot.${snapshotter}=`);
  await containerd.ctr("content", "label", await idOf(name), ...labels);
}

test("G18: of a pinned, a sandbox, an excluded, an in-use and an unused image, only the last goes", async () => {
  await containerd.add(
    plain("pinned"),
    plain("excluded", "docker.io/library/other-name:2"),
    sleeper(named("running")),
    plain("unused"),
  );
  await containerd.ctr("images", "label", named("pinned"), "io.cri-containerd.pinned=pinned");
  const images = () => containerd.cri.images();
  const [, minor, patch] = /v?1\.(\d+)\.(\d+)/.exec((await run(program("containerd"), ["--version"])).stdout) ?? [];
  const proxy =
    Number(minor) * 100 + Number(patch) < 622 ? await startPinningProxy(containerd.socket, named("pinned")) : undefined;
  onTestFinished(() => proxy?.close());
  const stop = await containerd.runPod(named("running"));
  const remove = [
    "remove",
    "--images=*",
    "--exclude=other-name:*",
    `--cri-socket=${proxy?.socket ?? containerd.socket}`,
  ];

  const preview = await node([...remove, "--dry-run"]);
  expect(preview.stdout).toMatch(/^would remove +[\d.]+ kB {2}registry.test\/unused:1 {2}\(unused\)$/m);
  expect(await left()).toContain("unused");
  const { code, stdout } = await node(remove);
  expect([code, stdout.match(/(?<=\().*(?=\))/g).sort()]).toEqual([
    0,
    ["excluded by other-name:*", "in use by a container", "pinned", "the sandbox image", "unused"],
  ]);
  expect(await left()).toEqual(["docker.io/library/other-name:2", "excluded", "pinned", "running"]);

  // With no sandbox running, only the runtime's configuration names the sandbox image, which is not pinned.
  await stop();
  await node(remove);
  expect((await images()).find(({ tags }) => tags.includes(SANDBOX_IMAGE))).toMatchObject({ pinned: false });
  await (await containerd.runPod())();
});

test("an image goes under a short name, another of its tags or its id, and takes all its names with it", async () => {
  await containerd.add(
    plain("short", "docker.io/library/short:latest"),
    plain("tagged", named("alias")),
    plain("by-id"),
    plain("unlisted"),
  );
  const { id } = (await containerd.cri.images()).find(({ tags }) => tags.includes(named("by-id")));
  const { stdout } = await node(["remove", `--images=short,${named("alias")},${id},absent`]);
  expect(await left()).toEqual(["unlisted"]);
  expect(stdout).toContain("absent is not on this node");
});

test("bad input removes nothing, and exits with its cause", async () => {
  await containerd.add(plain("unused"));
  const file = join(scratch(), "excluded.json");
  writeFileSync(file, '{"exclude": ["registry.test/*"]}');
  expect(await node(["remove", "--images=*", `--exclusions-file=${file}`])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(file),
  });
  expect(await node(["remove"])).toMatchObject({ code: 2, stderr: expect.stringContaining("--images") });
  const absent = await run(process.execPath, [KEELSON, "node", "remove", "--images=*", `--cri-socket=${file}.sock`]);
  expect(absent).toMatchObject({ code: 1, stderr: expect.stringContaining(`${file}.sock`) });
  expect(await left()).toEqual(["unused"]);
});

test("with the scanner off, every unused image that is not excluded goes", async () => {
  await containerd.add(clean, plain("unused"), plain("excluded"));
  const { collector, remover, outcome } = await runJob({ exclude: [named("excluded")] });
  expect([collector.code, remover.code, await left()]).toEqual([0, 0, ["excluded"]]);
  expect(JSON.parse(outcome("remover"))).toMatchObject({ removed: 2, bytes: expect.any(Number) });
});

test("with Trivy, vulnerable and end-of-life images go, as its settings say", async () => {
  await containerd.add(
    vulnerable,
    clean,
    alpine(named("minor"), { minor: "1.0-r0" }),
    alpine(named("old"), { other: "1.0-r0" }, "3.7"),
  );
  const lenient = await runJob({
    scanner: { deleteEOLImages: false, vulnerabilities: { ignoredStatuses: ["fixed"] } },
  });
  expect(lenient.scanning).toMatchObject({ code: 0, stderr: "" });
  expect(await left()).toEqual(["clean", "minor", "old", "vulnerable"]);
  const { scanning, outcome, details } = await runJob({
    scanner: { deleteEOLImages: false, vulnerabilities: { severities: ["CRITICAL"], ignoreUnfixed: true } },
  });
  expect([scanning.stderr, await left(), JSON.parse(outcome("scanner"))]).toEqual([
    "",
    ["clean", "minor", "old"],
    expect.objectContaining({ vulnerable: 1, scanned: 4 }),
  ]);
  expect(details("remover").images).toMatchObject([
    { name: named("vulnerable"), outcome: "removed", cause: "CVE-2099-0001 (CRITICAL)" },
  ]);
  await runJob({ scanner: {} });
  expect(await left()).toEqual(["clean"]);
});

test("G19: with no database, a damaged one or no Trivy, every image stays and every container ends", async () => {
  await containerd.add(vulnerable, clean);
  const damaged = writeTrivyDatabase(scratch());
  writeFileSync(join(damaged, "db/trivy.db"), "not a database".repeat(1000));
  const withoutTrivy = join(scratch(), "bin");
  mkdirSync(withoutTrivy);
  symlinkSync(program("busybox"), join(withoutTrivy, "mkfifo"));
  for (const [cacheDir, env, cause] of [
    [scratch(), undefined, /the scanner cannot run: .*DB/],
    [damaged, undefined, /the scanner cannot run: .*DB/],
    [database, { PATH: withoutTrivy }, /the scanner cannot run: trivy is not on PATH/],
  ]) {
    // The repository is on this namespace's loopback, where nothing listens.
    const { scanning, remover, outcome } = await runJob({
      scanner: { cacheDir, dbRepo: "127.0.0.1:1/db", deleteFailedImages: true },
      env,
    });
    expect([scanning.code, remover.code, outcome("remover")]).toEqual([
      1,
      3,
      "the scanner ended before its work was done",
    ]);
    expect(outcome("scanner")).toMatch(cause);
    expect(await left()).toEqual(["clean", "vulnerable"]);
  }
});

test("G19: an image that cannot be scanned goes only with deleteFailedImages", async () => {
  await containerd.add(clean, plain("unreadable"));
  const layer = (await containerd.ctr("content", "ls", "--quiet")).trim().split("\n");
  for (const digest of layer) {
    if ((await containerd.ctr("content", "get", digest).catch(() => "")).includes("unreadable\0"))
      await containerd.ctr("content", "rm", digest);
  }
  await loseSnapshot(named("unreadable"));
  expect((await runJob({ scanner: {} })).scanning).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("unreadable:1: not scanned"),
  });
  expect(await left()).toEqual(["clean", "unreadable"]);
  await runJob({ scanner: { deleteFailedImages: true } });
  expect(await left()).toEqual(["clean"]);
});

test("a custom scanner gets Eraser's lists and its `complete`, and cannot have a protected image removed", async () => {
  await containerd.add(plain("picked"), plain("passed"));
  const { id } = (await containerd.cri.images()).find(({ tags }) => tags.includes(SANDBOX_IMAGE));
  const script = `
    mkfifo -m 666 eraseCompleteScan
    until [ -p collectScan ]; do sleep 0.1; done
    cat collectScan > list.json; cat list.json; echo
    mkfifo -m 644 scanErase
    echo "[$(grep -o '{[^}]*picked[^}]*}' list.json), {\\"image_id\\": \\"${id}\\"}]" > scanErase
    cat eraseCompleteScan`;
  const { scanning, remover } = await runJob({ script });
  const [list, last] = scanning.stdout.split("\n");
  expect(JSON.parse(list)).toContainEqual({
    image_id: expect.stringMatching(/^sha256:/),
    names: [named("passed")],
    digests: expect.any(Array),
  });
  expect([JSON.parse(list).length, last, remover.code]).toEqual([2, "complete", 0]);
  expect(await containerd.tags()).toEqual([named("passed"), SANDBOX_IMAGE]);
});

test("G18: an image that a container mounts as a volume stays, and so does every image if that cannot be learned", async () => {
  await containerd.add(sleeper(named("running")), plain("volume"), plain("unused"));
  onTestFinished(await containerd.runPod(named("running")));
  let mounted: string | undefined;
  const proxy = await startVolumeProxy(containerd.socket, () => mounted);
  onTestFinished(() => proxy.close());
  const remove = ["remove", "--images=*", `--cri-socket=${proxy.socket}`];
  expect(await node(remove)).toMatchObject({ code: 1, stderr: expect.stringContaining("ContainerStatus") });
  expect(await left()).toEqual(["running", "unused", "volume"]);
  mounted = await idOf(named("volume"));
  expect((await node(remove)).stdout).toContain("volume:1  (mounted as an image volume)");
  expect(await left()).toEqual(["running", "volume"]);
});

test("where containerd discards layers, images are scanned from their unpacked files, and nothing is left behind", async () => {
  await pull({ names: [published("bad")], bases: [alpineFiles({ critical: "1.0-r0" })], files: { name: "bad" } });
  for (const how of ["replaced", "deleted"]) await pull(mended(published(how), how));
  // With no login, the registry is no help.
  const { scanning, details } = await runJob({ scanner: { deleteFailedImages: true }, args: ["--log-level=debug"] });
  expect(scanning).toMatchObject({ code: 0, stdout: expect.stringContaining("cannot be read from the runtime") });
  expect(details("remover").images).toMatchObject([{ name: published("bad"), cause: "CVE-2099-0001 (CRITICAL)" }]);
  expect(await containerd.tags()).toEqual([published("deleted"), published("replaced"), SANDBOX_IMAGE]);
  expect(`${await containerd.ctr("leases", "ls")}${await containerd.ctr("snapshots", "ls")}`).not.toContain("keelson");
});

test("an image that the node cannot give is scanned by digest from its registry, with the pull Secrets", async () => {
  await pull(alpine(published("remote"), { critical: "1.0-r0" }));
  await loseSnapshot(published("remote"));
  await pushImage(registry, alpine(published("remote"), { critical: "2.0-r0" }));
  const { details } = await runJob({ scanner: {} });
  expect(details("scanner").images).toMatchObject([
    { name: published("remote"), outcome: "not scanned", cause: expect.stringMatching(/^from its registry: /) },
  ]);
  expect(await containerd.tags()).toContain(published("remote"));
  await runJob({ scanner: {}, scannerArgs: withLogin });
  expect(await left()).toEqual([]);
});

test("on a mock of CRI-O, images are scanned from podman's store, and an image volume stays", async () => {
  const crio = new MockCrio();
  const bad = (name) => alpine(named(name), { critical: "1.0-r0" });
  const layered = { names: [named("bad")], bases: [alpineFiles({ critical: "1.0-r0" })], files: { "é name": "x" } };
  const damaged = alpine(named("damaged"), { critical: "1.1-r0" });
  await crio.add(
    layered,
    bad("volume"),
    damaged,
    mended(named("deleted"), "deleted"),
    mended(named("replaced"), "replaced"),
  );
  crio.volume = crio.idOf(named("volume"));
  for (const layer of readdirSync(join(crio.root, "overlay"))) {
    const file = join(crio.root, "overlay", layer, "diff/name");
    if (existsSync(file) && readFileSync(file, "utf8") === named("damaged")) writeFileSync(file, named("DAMAGED"));
  }
  const server = await crio.serve();
  onTestFinished(() => server.close());
  const { remover, details } = await runJob({
    scanner: {},
    env: { ERASER_RUNTIME_NAME: "crio" },
    args: [`--cri-socket=${server.socket}`],
  });
  expect([remover.code, crio.tags()]).toEqual([0, ["damaged", "deleted", "replaced", "volume"].map(named)]);
  expect(details("scanner").images).toMatchObject([
    { name: named("damaged"), cause: expect.stringContaining("does not match its digest") },
  ]);
});

test("G19: the Java database comes from javaDbRepo, and an image stays for want of it", async () => {
  await containerd.add(clean, { names: [named("java")], files: { "app.jar": "PK" } });
  const { scanning, details } = await runJob({
    scanner: { javaDbRepo: `${registry.host}/java-db`, deleteFailedImages: true },
    scannerArgs: withLogin,
  });
  expect([scanning.code, await left()]).toEqual([0, ["clean", "java"]]);
  expect(details("scanner").images).toMatchObject([{ cause: expect.stringContaining("the Java database is missing") }]);
  await waitUntil("the mirror's log", () => registry.daemon.log().includes("/v2/java-db/manifests/1"));
});

test("a node scans only what has no verdict, with the database that it is assigned, and else needs no Trivy", async () => {
  await containerd.add(vulnerable, clean, plain("known"));
  const database = `${registry.host}/db@${await pushDatabase(registry, "db")}`;
  const [bad, good, known] = await Promise.all(["vulnerable", "clean", "known"].map((name) => idOf(named(name))));
  const assigned = (assignment, cacheDir = scratch()) =>
    runJob({
      scanner: { cacheDir, dbRepo: "127.0.0.1:1/db" },
      scannerArgs: withLogin,
      env: { KEELSON_ASSIGNMENT: packAssignment({ database, ...assignment }) },
    });
  const cache = scratch();
  const first = await assigned({ verdicts: new Map([[known, ""]]) }, cache);
  expect(Object.fromEntries(first.details("scanner").verdicts)).toEqual({
    [bad]: "CVE-2099-0001 (CRITICAL)",
    [good]: "",
  });
  expect(await left()).toEqual(["clean", "known"]);
  // A database that was already there may be any.
  expect((await assigned({}, cache)).details("scanner").verdicts.size).toBe(0);

  const empty = scratch();
  const verdicts = new Map([
    [good, ""],
    [known, "CVE-2099-0009 (HIGH)"],
    [await idOf(SANDBOX_IMAGE), "a lie"],
  ]);
  const { remover } = await assigned({ verdicts }, empty);
  expect(remover.stdout).toContain("known:1  (CVE-2099-0009 (HIGH))");
  expect([await containerd.tags(), readdirSync(empty)]).toEqual([[named("clean"), SANDBOX_IMAGE], []]);
});

test("an image stays until its minimum age, counted from first sight, unless it is named", async () => {
  await containerd.add(plain("old"), plain("new"), plain("named"));
  const state = scratch();
  const file = join(state, "first-seen.json");
  const remove = (images) => node(["remove", `--images=${images}`, "--minimum-age=1h", `--state-folder=${state}`]);
  writeFileSync(file, "damaged");
  expect((await remove(`*,${named("named")}`)).stdout).toContain("new:1  (under the minimum age)");
  expect(await left()).toEqual(["new", "old"]);
  const seen = JSON.parse(readFileSync(file, "utf8"));
  const old = await idOf(named("old"));
  seen.images[old] -= 3_600_000;
  writeFileSync(file, JSON.stringify(seen));
  await remove("*");
  expect(await left()).toEqual(["new"]);
  expect(readFileSync(file, "utf8")).not.toContain(old);
});

test("a remover that may not open a scanner's pipe says so, and its log level holds", async () => {
  await containerd.add(plain("unused"));
  const shared = scratch();
  const script = `mkfifo -m 600 eraseCompleteScan; chown 65532 eraseCompleteScan; mkfifo scanErase; echo '[]' > scanErase`;
  const withoutCapabilities = ["--bounding-set=-all", "--inh-caps=-all", process.execPath];
  const [remover] = await Promise.all([
    run("setpriv", [
      ...withoutCapabilities,
      ...nodeArgs("remove", "--from-pipe", `--shared-folder=${shared}`, "--log-level=warn"),
    ]),
    run("sh", ["-ec", script], { cwd: shared }),
  ]);
  expect(remover).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/cannot tell the scanner to end: EACCES/),
  });
});

test("when a container is killed the others end, and meanwhile it serves profiles", async () => {
  const shared = scratch();
  const port = await freePort();
  const collector = new Daemon(
    process.execPath,
    nodeArgs("collect", `--shared-folder=${shared}`, "--enable-pprof=true", `--pprof-port=${port}`),
    join(shared, "log"),
  );
  const remover = node(["remove", "--from-pipe", `--shared-folder=${shared}`]);
  await waitUntil("the collector", () => collector.log().includes("unused"));
  const profile = await (await fetch(`http://127.0.0.1:${port}/debug/pprof/profile?seconds=0.1`)).json();
  expect(profile.nodes.length).toBeGreaterThan(0);
  expect((await (await fetch(`http://127.0.0.1:${port}/debug/pprof/heap`)).text()).slice(0, 12)).toBe('{"snapshot":');
  await collector.stop("SIGKILL");
  expect(await remover).toMatchObject({ code: 3, stderr: "keelson: the collector ended before its work was done\n" });
});
