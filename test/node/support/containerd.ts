import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Client, credentials } from "@grpc/grpc-js";
import { CriClient } from "../../../src/node-agent/cri.ts";
import { Daemon, output } from "../../support/process.ts";
import { program } from "../../support/programs.ts";
import { waitUntil } from "../../support/wait.ts";
import { buildImage, type ImageSpec } from "./images.ts";
import { encode, type Message } from "./protobuf.ts";

/** Not named `pause`, so that only the runtime can tell that it is the sandbox image. */
export const SANDBOX_IMAGE = "registry.test/sandbox:1";
/** The node's address, on the bridge that its Pods join. */
export const NODE_ADDRESS = "10.88.0.1";
export const BRIDGE = "pods0";

export function cgroupParent(): string {
  const parent = process.env.KEELSON_TEST_CGROUP;
  if (!parent) throw new Error("these tests must run in namespaces of their own: use npm run test:node");
  return parent;
}

function configOf(folder: string, socket: string, snapshotter: string): string {
  return `version = 2
root = "${folder}/root"
state = "${folder}/state"
[grpc]
address = "${socket}"
[plugins."io.containerd.internal.v1.opt"]
path = "${folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${SANDBOX_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "${snapshotter}"
# As on EKS. It holds for images that are pulled, and not for those that are imported.
discard_unpacked_layers = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "${dirname(program("bridge-cni"))}"
conf_dir = "${folder}/cni"
`;
}

/** A real containerd with its own state folders. */
export class Containerd {
  readonly folder = mkdtempSync(join(tmpdir(), "containerd-"));
  readonly socket = join(this.folder, "cri.sock");
  readonly cri = new CriClient(this.socket);
  private readonly snapshotter = readFileSync("/proc/filesystems", "utf8").includes("overlay") ? "overlayfs" : "native";
  private daemon?: Daemon;

  async start(): Promise<this> {
    cgroupParent();
    const { folder, socket } = this;
    const ipam = {
      type: "host-local",
      subnet: "10.88.0.0/24",
      routes: [{ dst: "0.0.0.0/0" }],
      dataDir: join(folder, "addresses"),
    };
    mkdirSync(join(folder, "cni"));
    writeFileSync(
      join(folder, "cni/pods.conflist"),
      JSON.stringify({
        cniVersion: "0.4.0",
        name: "pods",
        plugins: [{ type: "bridge", bridge: BRIDGE, isGateway: true, ipam }],
      }),
    );
    writeFileSync(join(folder, "config.toml"), configOf(folder, socket, this.snapshotter));
    const daemon = new Daemon(program("containerd"), ["--config", join(folder, "config.toml")], join(folder, "log"));
    this.daemon = daemon;
    await waitUntil("containerd", () => {
      daemon.assertRunning();
      return daemon.log().includes("successfully booted") && this.cri.images();
    });
    return this;
  }

  ctr(...args: string[]): Promise<string> {
    return output(program("ctr"), ["--address", this.socket, "--namespace", "k8s.io", ...args]);
  }

  /** Imports images, and waits until the CRI lists them. */
  async add(...images: ImageSpec[]): Promise<void> {
    for (const image of images) {
      const archive = await buildImage(image);
      await this.ctr("images", "import", "--snapshotter", this.snapshotter, archive);
      rmSync(archive);
    }
    const wanted = images.flatMap(({ names }) => names);
    await waitUntil(
      "the images",
      async () => (await this.tags()).filter((tag) => wanted.includes(tag)).length === wanted.length,
    );
  }

  /** As a kubelet does. Then waits until the layers have been discarded. */
  async pull(name: string, username: string, password: string): Promise<void> {
    const id = await this.call("PullImage", { 1: { 1: name }, 2: { 1: username, 2: password } }, "ImageService");
    const unpacked = async (): Promise<boolean> => {
      // Deleting a lease with `--sync` runs the garbage collector.
      await this.ctr("leases", "create", "--id", "collect");
      await this.ctr("leases", "delete", "--sync", "collect");
      return (await this.ctr("images", "check", `name==${id}`)).includes("incomplete");
    };
    await waitUntil("the layers to be discarded", unpacked);
  }

  async tags(): Promise<string[]> {
    return (await this.cri.images()).flatMap(({ tags }) => tags).sort();
  }

  /** Starts a sandbox on the node's network, and in it a container if an image is given. Gives a way to remove them. */
  async runPod(image?: string): Promise<() => Promise<void>> {
    const metadata = { 1: randomUUID(), 2: randomUUID(), 3: "default" };
    const onNodeNetwork = { 1: { 1: 2 } };
    const sandbox = { 1: metadata, 8: { 1: cgroupParent(), 2: onNodeNetwork } };
    const id = await this.call("RunPodSandbox", { 1: sandbox });
    if (image) {
      const container = await this.call("CreateContainer", {
        1: id,
        2: { 1: { 1: "main" }, 2: { 1: image }, 15: { 2: { 3: { 1: 2 } } } },
        3: sandbox,
      });
      await this.call("StartContainer", { 1: container });
    }
    return async () => {
      await this.call("StopPodSandbox", { 1: id });
      await this.call("RemovePodSandbox", { 1: id });
    };
  }

  async stop(): Promise<void> {
    this.cri.close();
    await this.daemon?.stop("SIGKILL");
  }

  /** Gives the reply's first field, an id. */
  private call(method: string, request: Message, service = "RuntimeService"): Promise<string> {
    const client = new Client(`unix://${this.socket}`, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
    const idOf = (reply: Buffer): string => reply.subarray(2).toString();
    return new Promise<string>((resolve, reject) => {
      client.makeUnaryRequest(`/runtime.v1.${service}/${method}`, encode, idOf, request, (error, id) =>
        error ? reject(error) : resolve(id ?? ""),
      );
    }).finally(() => client.close());
  }
}
