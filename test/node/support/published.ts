import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { output } from "../../support/process.ts";
import type { Registry } from "../../support/registry.ts";
import { buildImage, type ImageSpec } from "./images.ts";
import { writeTrivyDatabase } from "./trivy-database.ts";

/** Pushes the made-up database, as Trivy's makers publish theirs. Each call makes a new version. Gives its digest. */
export async function pushDatabase(registry: Registry, repository: string): Promise<string> {
  const folder = writeTrivyDatabase(mkdtempSync(join(tmpdir(), "database-")));
  await output("tar", ["-czf", join(folder, "db.tar.gz"), "-C", join(folder, "db"), "trivy.db", "metadata.json"]);
  const archive = readFileSync(join(folder, "db.tar.gz"));
  const layer = await registry.blob(repository, "application/vnd.aquasec.trivy.db.layer.v1.tar+gzip", archive);
  const config = await registry.blob(repository, "application/vnd.aquasec.trivy.config.v1+json", "{}");
  const annotations = { "org.opencontainers.image.title": "db.tar.gz" };
  return (await registry.write(repository, "2", { config, layers: [{ ...layer, annotations }] })).digest;
}

/** Pushes an image under its first name, which is `HOST/repository:1`. */
export async function pushImage(registry: Registry, image: ImageSpec): Promise<void> {
  const repository = (image.names[0] ?? "").replace(/^[^/]*\/|:1$/g, "");
  const [archive, folder] = [await buildImage(image), mkdtempSync(join(tmpdir(), "pushed-"))];
  await output("tar", ["-xf", archive, "-C", folder]);
  const read = (name: string): Buffer => readFileSync(join(folder, name));
  const [{ Layers }] = JSON.parse(read("manifest.json").toString()) as [{ Layers: string[] }];
  const layers = await Promise.all(
    Layers.map((name) =>
      registry.blob(repository, "application/vnd.oci.image.layer.v1.tar+gzip", gzipSync(read(name))),
    ),
  );
  const config = await registry.blob(repository, "application/vnd.oci.image.config.v1+json", read("config.json"));
  await registry.write(repository, "1", { config, layers });
  rmSync(archive);
}
