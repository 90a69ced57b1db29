import { createHash } from "node:crypto";
import {
  createReadStream,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import type { JsonObject } from "../../../src/values/json.ts";
import { output } from "../../support/process.ts";
import { program } from "../../support/programs.ts";

const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

export interface ImageSpec {
  readonly names: readonly string[];
  /** By path in the image: text, or a file or folder of this machine. */
  readonly files: Readonly<Record<string, string | { readonly from: string }>>;
  /** Layers below that of `files`, from the bottom up. */
  readonly bases?: readonly ImageSpec["files"][];
  /** The `config` of the image's configuration, such as `Entrypoint`. */
  readonly config?: JsonObject;
}

/** Gives the archive's digest. */
async function writeLayer(archive: string, files: ImageSpec["files"]): Promise<string> {
  const root = `${archive}.root`;
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    if (typeof content === "string") writeFileSync(join(root, path), content);
    else symlinkSync(realpathSync(content.from), join(root, path));
  }
  await output("tar", ["--dereference", "--mode=a+rX", "-cf", archive, "-C", root, "."]);
  const hash = createHash("sha256");
  await pipeline(createReadStream(archive), hash);
  return `sha256:${hash.digest("hex")}`;
}

/** Assembles an image from local files, as an archive that `ctr` imports. Gives its path. */
export async function buildImage({ names, files, bases = [], config = {} }: ImageSpec): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), "image-"));
  const layers = [...bases, files].map((content, index) => ({ name: `layer-${index}.tar`, content }));
  const Layers = layers.map(({ name }) => name);
  const digests = await Promise.all(layers.map(({ name, content }) => writeLayer(join(folder, name), content)));
  const rootfs = { type: "layers", diff_ids: digests };
  const created = "2020-01-01T00:00:00Z";
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  writeFileSync(
    join(folder, "config.json"),
    JSON.stringify({ architecture, os: "linux", config, rootfs, created, history: layers.map(() => ({ created })) }),
  );
  writeFileSync(join(folder, "manifest.json"), JSON.stringify([{ Config: "config.json", RepoTags: names, Layers }]));
  await output("tar", ["-cf", `${folder}.tar`, "-C", folder, "manifest.json", "config.json", ...Layers]);
  rmSync(folder, { recursive: true });
  return `${folder}.tar`;
}

/** An image that only sleeps, as a sandbox or a workload. */
export function sleeper(name: string, files: ImageSpec["files"] = {}): ImageSpec {
  const config = { Entrypoint: ["/bin/busybox", "sleep", "86400"], User: "65532" };
  return { names: [name], files: { "bin/busybox": { from: program("busybox") }, name, ...files }, config };
}

/** What Trivy takes for a release of Alpine with these packages, by name and version. */
export function alpineFiles(packages: Readonly<Record<string, string>>, release = "3.99"): Record<string, string> {
  return {
    "etc/alpine-release": `${release}.0\n`,
    "lib/apk/db/installed": Object.entries(packages)
      .map(([name, version]) => `P:${name}\nV:${version}\nA:x86_64\no:${name}\n\n`)
      .join(""),
  };
}

export function alpine(name: string, packages: Readonly<Record<string, string>>, release?: string): ImageSpec {
  return { names: [name], files: { name, ...alpineFiles(packages, release) } };
}

/** Its lower layer is vulnerable, and its upper one hides that: in one image by a new file, in the other by a whiteout. */
export function mended(name: string, how: "replaced" | "deleted"): ImageSpec {
  const upper = how === "replaced" ? alpineFiles({ critical: "2.0-r0" }) : { "lib/apk/.wh.db": "" };
  return { names: [name], bases: [alpineFiles({ critical: "1.0-r0" })], files: { name, ...upper } };
}

export async function withLibraries(path: string, programPath: string): Promise<ImageSpec["files"]> {
  const linked = await output("ldd", [programPath]).catch(() => "");
  const libraries = [...linked.matchAll(/(=> )?(\/\S+) \(0x/g)].map(([, isFound, file = ""]) => [
    isFound ? `usr/lib/${file.replace(/.*\//, "")}` : file,
    { from: file },
  ]);
  return { [path]: { from: programPath }, ...Object.fromEntries(libraries) };
}

/** What the Dockerfile makes, from this machine's Node.js, Trivy and build. */
export async function keelsonImage(name: string): Promise<ImageSpec> {
  const { packages } = JSON.parse(readFileSync(join(ROOT, "package-lock.json"), "utf8")) as {
    packages: Record<string, { dev?: true; optional?: true }>;
  };
  const isNeeded = (path: string): boolean =>
    /^node_modules\/(?!@types|.*node_modules)/.test(path) && !packages[path]?.dev && !packages[path]?.optional;
  const app = ["dist", "package.json", ...Object.keys(packages).filter(isNeeded)].map((path) => [
    `app/${path}`,
    { from: join(ROOT, path) },
  ]);
  return {
    names: [name],
    files: {
      ...(await withLibraries("usr/bin/trivy", program("trivy"))),
      ...(await withLibraries("usr/bin/node", process.execPath)),
      "usr/bin/mkfifo": { from: program("busybox") },
      ...Object.fromEntries(app),
    },
    config: {
      Entrypoint: ["/usr/bin/node", "/app/dist/keelson.js"],
      Env: ["PATH=/usr/bin", "LD_LIBRARY_PATH=/usr/lib"],
      User: "65532:65532",
    },
  };
}
