import { booleanAt, type JsonObject, numberAt, objectAt, objectsAt, stringAt, stringsAt } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";
import { CRI_SCHEMA } from "./cri-schema.ts";
import { CallFailed, SocketClient } from "./grpc.ts";
import type { Image } from "./image.ts";
import type { Usage } from "./plan.ts";

export interface ImageReader {
  images(): Promise<Image[]>;
  /** Nothing for one that is gone. */
  image(id: string): Promise<Image | undefined>;
  usage(): Promise<Usage>;
  /** The folder that the runtime reports as its image filesystem. */
  imagesFolder(): Promise<string>;
}

export interface ContainerRuntime extends ImageReader {
  remove(id: string): Promise<void>;
}

/** Runtimes put JSON of their own design in the verbose part of a status. */
function detail(reply: JsonObject, key: string, ...path: readonly string[]): string[] {
  try {
    const found = stringAt(parseJson(stringAt(reply, "info", key) ?? "null"), ...path);
    return found ? [found] : [];
  } catch {
    return [];
  }
}

/** Protobuf fills an absent id with the empty text, and such an image can be neither scanned nor removed. */
function imageOf(reply: JsonObject | undefined): Image | undefined {
  const id = stringAt(reply, "id");
  if (!id) return undefined;
  return {
    id,
    tags: stringsAt(reply, "tags"),
    digests: stringsAt(reply, "digests"),
    bytes: numberAt(reply, "bytes") ?? 0,
    pinned: booleanAt(reply, "pinned") ?? false,
  };
}

/** A container runtime behind a CRI v1 socket: containerd, CRI-O or cri-dockerd. */
export class CriClient implements ContainerRuntime {
  private readonly client: SocketClient;
  private readonly sandboxImages = new Map<string, readonly string[]>();
  /** By container. Its mounts never change. */
  private readonly volumeImages = new Map<string, readonly string[]>();
  private configured?: readonly string[];

  constructor(socket: string) {
    this.client = new SocketClient(socket, CRI_SCHEMA);
  }

  async images(): Promise<Image[]> {
    return objectsAt(await this.call("ListImages"), "images").flatMap((reply) => imageOf(reply) ?? []);
  }

  async image(id: string): Promise<Image | undefined> {
    return imageOf(objectAt(await this.call("ImageStatus", { image: { image: id } }), "image"));
  }

  async usage(): Promise<Usage> {
    this.configured ??= detail(await this.call("Status", { verbose: true }), "config", "sandboxImage");
    for (const sandbox of objectsAt(await this.call("ListPodSandbox"), "items")) {
      const id = String(sandbox.id);
      if (!this.sandboxImages.has(id))
        this.sandboxImages.set(id, detail(await this.call("PodSandboxStatus", { id, verbose: true }), "info", "image"));
    }
    // Containers are read last, so that the answer is as fresh as it can be when a removal follows.
    const listed = objectsAt(await this.call("ListContainers"), "containers");
    const volumes: string[] = [];
    for (const { id } of listed) volumes.push(...(await this.imagesMountedBy(String(id))));
    const containers = listed.flatMap((container) =>
      [
        stringAt(container, "image", "image"),
        stringAt(container, "imageRef")?.replace(/^docker(-pullable)?:\/\//, ""),
        stringAt(container, "imageId"),
      ].flatMap((name) => name || []),
    );
    return { containers, volumes, sandboxes: [...this.configured, ...[...this.sandboxImages.values()].flat()] };
  }

  async imagesFolder(): Promise<string> {
    const folder = stringAt(objectsAt(await this.call("ImageFsInfo"), "ofImages")[0], "id", "mountpoint");
    if (!folder) throw new Error("the runtime names no image filesystem");
    return folder;
  }

  async remove(id: string): Promise<void> {
    await this.call("RemoveImage", { image: { image: id } });
  }

  close(): void {
    this.client.close();
  }

  /** Only a container's status shows its image volumes. */
  private async imagesMountedBy(id: string): Promise<readonly string[]> {
    const known = this.volumeImages.get(id);
    if (known) return known;
    const status = objectAt(await this.call("ContainerStatus", { id }), "status");
    const images = objectsAt(status, "mounts").flatMap((mount) => stringAt(mount, "image", "image") || []);
    if (status) this.volumeImages.set(id, images);
    return images;
  }

  /** A container, sandbox or image that went while it was being asked about gives an empty reply. */
  private call(name: string, request: JsonObject = {}): Promise<JsonObject> {
    return this.client.call(name, request).catch((error: unknown) => {
      if (error instanceof CallFailed && error.isNotFound && /Image$|.Status$/.test(name)) return {};
      throw error;
    });
  }
}
