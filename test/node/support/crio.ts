import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { output } from "../../support/process.ts";
import { program } from "../../support/programs.ts";
import { buildImage, type ImageSpec } from "./images.ts";
import { type CriServer, encode, type Message, serveCri } from "./protobuf.ts";

interface Stored {
  readonly Id: string;
  readonly Names?: readonly string[];
  readonly Size: number;
}

/**
 * A mock of CRI-O, written from its source, over a real store that podman keeps in the same format. As in CRI-O, ids
 * have no `sha256:`, the image filesystem is the folder `overlay-images`, an image volume shows only in a container's
 * status, and an image that is mounted cannot be removed.
 */
export class MockCrio {
  readonly folder = mkdtempSync(join(tmpdir(), "crio-"));
  readonly root = join(this.folder, "storage");
  /** The id of the image that its one container has as a volume. */
  volume = "";
  private images: readonly Stored[] = [];

  async add(...images: ImageSpec[]): Promise<void> {
    writeFileSync(join(this.folder, "policy.json"), '{"default": [{"type": "insecureAcceptAnything"}]}');
    for (const image of images) {
      const archive = await buildImage(image);
      await this.podman("load", "--signature-policy", join(this.folder, "policy.json"), "--input", archive);
      rmSync(archive);
    }
    await this.refresh();
  }

  tags(): string[] {
    return this.images.flatMap(({ Names = [] }) => Names).sort();
  }

  idOf(tag: string): string {
    return this.images.find(({ Names }) => Names?.includes(tag))?.Id ?? "";
  }

  serve(): Promise<CriServer> {
    return serveCri(join(this.folder, "crio.sock"), async (path, request) =>
      encode(await this.answer(path.replace(/.*\//, ""), /[a-f0-9]{64}$/.exec(request.toString())?.[0])),
    );
  }

  private async answer(method: string, id: string | undefined): Promise<Message> {
    const described = (images: readonly Stored[]): Message => ({
      1: images.map(({ Id, Names = [], Size }) => ({ 1: Id, 2: Names, 4: Size })),
    });
    if (method === "ListImages") return described(this.images);
    if (method === "ImageStatus") return described(this.images.filter(({ Id }) => Id === id));
    if (method === "ImageFsInfo") return { 1: { 2: { 1: join(this.root, "overlay-images") } } };
    if (method === "ListContainers") return { 1: { 1: "main", 4: { 1: "registry.test/elsewhere:1" } } };
    if (method === "ContainerStatus") return { 1: { 1: "main", 14: { 1: "/volume", 9: { 1: this.volume } } } };
    if (method === "RemoveImage") {
      if (id === this.volume) throw new Error("image is in use by a container");
      await this.podman("rmi", "--force", id ?? "");
      await this.refresh();
    }
    return {};
  }

  private async refresh(): Promise<void> {
    this.images = JSON.parse(await this.podman("images", "--format=json")) as Stored[];
  }

  private podman(...args: string[]): Promise<string> {
    const { folder, root } = this;
    const podman = program("podman");
    const places = [`--root=${root}`, `--runroot=${folder}/run`, `--tmpdir=${folder}/tmp`];
    const idle = ["--events-backend=none", "--cgroup-manager=cgroupfs", `--runtime=${program("runc")}`];
    // It looks for a network helper even where it runs nothing.
    writeFileSync(
      join(folder, "containers.conf"),
      `[engine]\nlock_type = "file"\nhelper_binaries_dir = ["${dirname(program("netavark"))}"]\n`,
    );
    const env = { PATH: `${dirname(podman)}:${process.env.PATH}`, CONTAINERS_CONF: join(folder, "containers.conf") };
    return output(podman, [...places, ...idle, "--storage-driver=overlay", ...args], { env });
  }
}
