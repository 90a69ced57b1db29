import { constants, readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { lazy } from "../values/bounded-cache.ts";
import { type JsonObject, numberAt, objectsAt, stringAt } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";
import { canonicalName } from "./image.ts";
import { type ImageExport, TAR_LAYER } from "./oci-layout.ts";

const FILE_ENTRY = 1;

function recordsIn(path: string): Map<string, JsonObject> {
  return new Map(objectsAt(parseJson(readFileSync(path, "utf8"))).map((record) => [String(record.id), record]));
}

/** A layer is stored as its files, and a list of all else that its archive held. Together they give the same bytes. */
async function* reassemble(splitFile: string, files: string): AsyncGenerator<Buffer> {
  const lines = gunzipSync(readFileSync(splitFile));
  for (let at = 0; at < lines.length; ) {
    const end = lines.indexOf("\n", at) + 1 || lines.length;
    const entry = parseJson(lines.toString("utf8", at, end));
    at = end;
    const size = numberAt(entry, "size") ?? 0;
    if (numberAt(entry, "type") !== FILE_ENTRY) yield Buffer.from(stringAt(entry, "payload") ?? "", "base64");
    else if (size > 0) {
      // A name that is not UTF-8 is in `name_raw`. Latin-1 carries its bytes through `join`.
      const raw = stringAt(entry, "name_raw");
      const name = raw ? Buffer.from(raw, "base64") : Buffer.from(stringAt(entry, "name") ?? "");
      const path = Buffer.concat([Buffer.from(files), Buffer.from(join("/", name.toString("latin1")), "latin1")]);
      // The image chose this name, and may have put a link or a pipe there since.
      const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
      yield* file.createReadStream({ start: 0, end: size - 1 });
    }
  }
}

/**
 * CRI-O has no call that gives an image's content, so this reads its store, which is in the format of
 * containers/storage. `imagesFolder` is what the runtime calls its image filesystem: `ROOT/DRIVER-images`.
 */
export function storageExport(imagesFolder: () => Promise<string>): ImageExport {
  // To answer, the runtime walks the folder.
  const locate = lazy(imagesFolder);
  return async (id, layout, signal) => {
    const folder = await locate();
    const [root, driver] = [dirname(folder), basename(folder).replace(/-images$/, "")];
    const image = recordsIn(join(folder, "images.json")).get(canonicalName(id).replace("sha256:", ""));
    if (!image) throw new Error(`${folder} does not list it`);
    const layers = recordsIn(join(root, `${driver}-layers/layers.json`));
    const chain: JsonObject[] = [];
    for (let next = stringAt(image, "layer"); next; next = stringAt(chain[0], "parent")) {
      const layer = layers.get(next);
      if (!layer || chain.includes(layer)) throw new Error(`${root} lacks its layer ${next}`);
      chain.unshift(layer);
    }
    for (const layer of chain) {
      const [name, digest] = [String(layer.id), stringAt(layer, "diff-digest") ?? ""];
      const files = driver === "vfs" ? join(root, "vfs/dir", name) : join(root, driver, name, "diff");
      const content = reassemble(join(root, `${driver}-layers`, `${name}.tar-split.gz`), files);
      await layout.addLayer({ mediaType: TAR_LAYER, digest, diffId: digest }, content, signal);
    }
  };
}
