// npm run test:node: installs what the tests need, then runs them in namespaces of their own. Needs root.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { program } from "../support/programs.ts";

const PROGRAMS =
  "ip containerd ctr runc busybox trivy kubelet kube-apiserver kube-scheduler etcd kubectl helm openssl bridge-cni docker-registry".split(
    " ",
  );
const CGROUPS = "/sys/fs/cgroup";

/** A kubelet sets these for the whole machine unless it finds them so. In here it is shown what it wants to see. */
const KERNEL_SETTINGS = {
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "kernel/keys/root_maxkeys": 1_000_000,
  "kernel/keys/root_maxbytes": 25_000_000,
};

const INSIDE = `set -e
ip link set lo up
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
for name in ${Object.keys(KERNEL_SETTINGS).join(" ")}; do
  [ ! -e /proc/sys/$name ] || mount --bind "$TMPDIR/$(basename $name)" /proc/sys/$name
done
mount --make-rshared /
"$@" & wait $!`;

function makeCgroups(name: string): string[] {
  const isUnified = existsSync(join(CGROUPS, "cgroup.controllers"));
  const roots = isUnified
    ? [CGROUPS]
    : readdirSync(CGROUPS, { withFileTypes: true }).flatMap((entry) =>
        entry.isDirectory() ? [join(CGROUPS, entry.name)] : [],
      );
  for (const root of roots) {
    mkdirSync(join(root, name));
    for (const file of ["cpuset.cpus", "cpuset.mems"]) {
      if (!isUnified && existsSync(join(root, file)))
        writeFileSync(join(root, name, file), readFileSync(join(root, file)));
    }
  }
  return roots.map((root) => join(root, name));
}

function removeCgroup(folder: string): void {
  for (const entry of readdirSync(folder, { withFileTypes: true }))
    if (entry.isDirectory()) removeCgroup(join(folder, entry.name));
  rmdirSync(folder);
}

if (process.getuid?.() !== 0) {
  console.error("test:node runs containerd and a kubelet, and needs root.");
  process.exit(2);
}
const folders = PROGRAMS.map((name) => dirname(program(name)));
// Not on PATH, since its folder has a runc of its own.
for (const name of ["podman", "netavark"]) program(name);
const scratch = mkdtempSync(join(tmpdir(), "keelson-node-"));
for (const [name, value] of Object.entries(KERNEL_SETTINGS))
  writeFileSync(join(scratch, name.replace(/.*\//, "")), `${value}\n`);
const cgroup = `keelson-test-${randomBytes(4).toString("hex")}`;
const cgroups = makeCgroups(cgroup);
const PATH = [...new Set([...(process.env.PATH ?? "").split(delimiter), ...folders])].join(delimiter);
// When the first process of a PID namespace ends, the kernel ends the rest: every shim and container with it.
const namespaces = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"];
const vitest = ["node_modules/.bin/vitest", "run", "--project", "node", ...process.argv.slice(2)];
// On Ctrl-C the tests end first, and the clean-up below still runs.
process.on("SIGINT", () => {});
const { status } = spawnSync("unshare", [...namespaces, "sh", "-c", INSIDE, "sh", ...vitest], {
  stdio: "inherit",
  env: { ...process.env, PATH, TMPDIR: scratch, KEELSON_TEST_CGROUP: `/${cgroup}` },
});
rmSync(scratch, { recursive: true, force: true });
for (const folder of cgroups) removeCgroup(folder);
process.exit(status ?? 1);
