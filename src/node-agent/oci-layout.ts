import { createHash } from "node:crypto";
import { createWriteStream, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";

/** Writes the image with this id into an empty folder, from what the node holds. */
export type ImageExport = (id: string, layout: OciLayout, signal: AbortSignal) => Promise<void>;

type Descriptor = { readonly mediaType: string; readonly digest: string; readonly size: number };

export const TAR_LAYER = "application/vnd.oci.image.layer.v1.tar";
export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

/** One image in a folder, as `trivy image --input` reads it. */
export class OciLayout {
  private readonly layers: Descriptor[] = [];
  private readonly diffIds: string[] = [];

  constructor(private readonly folder: string) {
    mkdirSync(join(folder, "blobs/sha256"), { recursive: true });
  }

  /** From the bottom up. Rejects unless the bytes match the digest: a damaged copy is no evidence. */
  async addLayer(
    { mediaType, digest, diffId }: { readonly mediaType: string; readonly digest: string; readonly diffId: string },
    content: AsyncIterable<Buffer>,
    signal: AbortSignal,
  ): Promise<void> {
    const hash = createHash("sha256");
    let size = 0;
    async function* measured(): AsyncGenerator<Buffer> {
      for await (const chunk of content) {
        hash.update(chunk);
        size += chunk.length;
        yield chunk;
      }
    }
    await pipeline(measured, createWriteStream(this.pathOf(digest)), { signal });
    if (`sha256:${hash.digest("hex")}` !== digest) throw new Error(`the layer ${digest} does not match its digest`);
    this.layers.push({ mediaType, digest, size });
    this.diffIds.push(diffId);
  }

  finish(): void {
    const config = this.addJson("config", {
      architecture: ARCHITECTURE,
      os: "linux",
      rootfs: { type: "layers", diff_ids: this.diffIds },
    });
    const manifest = this.addJson("manifest", { schemaVersion: 2, config, layers: this.layers });
    writeFileSync(join(this.folder, "index.json"), JSON.stringify({ schemaVersion: 2, manifests: [manifest] }));
    writeFileSync(join(this.folder, "oci-layout"), '{"imageLayoutVersion":"1.0.0"}');
  }

  private addJson(kind: string, content: object): Descriptor {
    const text = JSON.stringify(content);
    const digest = `sha256:${createHash("sha256").update(text).digest("hex")}`;
    writeFileSync(this.pathOf(digest), text);
    return { mediaType: `application/vnd.oci.image.${kind}.v1+json`, digest, size: text.length };
  }

  private pathOf(digest: string): string {
    if (!/^sha256:[a-f0-9]{64}$/.test(digest)) throw new Error(`a layer has no SHA-256 digest: "${digest}"`);
    return join(this.folder, "blobs", digest.replace(":", "/"));
  }
}
