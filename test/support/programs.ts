import { spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

const KUBERNETES = process.env.KEELSON_TEST_KUBERNETES ?? "1.34";
export const KUBERNETES_MINOR = Number(KUBERNETES.split(".")[1]);
/** What the API server of that version wants of a Job that has succeeded. */
export const JOB_SUCCESS_CONDITIONS = KUBERNETES_MINOR > 30 ? ["SuccessCriteriaMet", "Complete"] : ["Complete"];
const CONTROL_PLANE = [`kubernetes-server=${KUBERNETES}`, `kubernetes-client=${KUBERNETES}`, "etcd"];

/** The conda-forge packages that hold each program. */
const CONDA_PACKAGES: Readonly<Record<string, readonly string[]>> = {
  etcd: CONTROL_PLANE,
  kubectl: CONTROL_PLANE,
  "kube-apiserver": CONTROL_PLANE,
  "kube-controller-manager": CONTROL_PLANE,
  "kube-scheduler": CONTROL_PLANE,
  kubelet: [`kubernetes-node=${KUBERNETES}`],
  helm: ["kubernetes-helm"],
  kustomize: ["kustomize"],
  kyverno: ["kyverno-cli"],
  openssl: ["openssl"],
  "otel-tui": ["otel-tui"],
  trivy: ["trivy"],
  conftest: ["conftest"],
  cosign: ["cosign"],
  crane: ["crane"],
  jq: ["jq"],
  moto_server: ["moto"],
  vault: ["vault"],
  actionlint: ["actionlint"],
  buildah: ["buildah"],
  podman: ["podman"],
  syft: ["syft"],
};

/** The Debian package that holds each program. */
const DEBIAN_PACKAGES: Readonly<Record<string, string>> = {
  ip: "iproute2",
  containerd: "containerd",
  ctr: "containerd",
  "bridge-cni": "containernetworking-plugins",
  runc: "runc",
  busybox: "busybox-static",
  "docker-registry": "docker-registry",
  chromium: "chromium",
  // conda-forge's buildah and podman need it, and come without.
  netavark: "netavark",
  tinyproxy: "tinyproxy-bin",
};

/** These are only unpacked, since installing them may start a server that listens everywhere. */
const UNPACKED_PACKAGES: Readonly<Record<string, string>> = { prometheus: "prometheus", promtool: "prometheus" };

export const PROGRAMS: readonly string[] = Object.keys({ ...CONDA_PACKAGES, ...DEBIAN_PACKAGES, ...UNPACKED_PACKAGES });

const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "keelson");

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function onPath(name: string): string | undefined {
  // CNI plugins are on no PATH, and iproute2 has a `bridge` too.
  if (name === "bridge-cni") return ["/usr/lib/cni/bridge", "/opt/cni/bin/bridge"].find(isExecutable);
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", "/sbin", "/usr/lib/podman"];
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

function install(command: string, args: readonly string[], advice: string): void {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  const { status, error, stderr } = spawnSync(command, args, { encoding: "utf8", env, maxBuffer: 1 << 26 });
  if (status !== 0) throw new Error(`${advice}: ${command} ${args.join(" ")} failed: ${error?.message ?? stderr}`);
}

/** The path of a program: from PATH, or else installed from conda-forge into the cache folder, or from Debian. */
export function program(name: string): string {
  const found = onPath(name);
  if (found) return found;
  const advice = `${name} is not on PATH and could not be installed`;
  const packages = CONDA_PACKAGES[name];
  if (packages) {
    const prefix = join(CACHE, packages.join("+").replaceAll("=", "-"));
    const path = join(prefix, "bin", name);
    if (!isExecutable(path)) {
      install(
        "micromamba",
        ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", ...packages],
        advice,
      );
    }
    return path;
  }
  const unpacked = UNPACKED_PACKAGES[name];
  if (unpacked) {
    const [folder, path] = [join(CACHE, `debian-${unpacked}`), `usr/bin/${name}`];
    const script = 'mkdir -p "$0" && cd "$0" && apt-get update -q && apt-get download "$1" && dpkg -x "$1"_*.deb .';
    if (!isExecutable(join(folder, path))) install("sh", ["-c", script, folder, unpacked], advice);
    return join(folder, path);
  }
  const debianPackage = DEBIAN_PACKAGES[name];
  if (debianPackage) {
    install("apt-get", ["update", "-q"], advice);
    install("apt-get", ["install", "-y", "-q", "--no-install-recommends", debianPackage], advice);
  }
  const installed = onPath(name);
  if (!installed) throw new Error(advice);
  return installed;
}
