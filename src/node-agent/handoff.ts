import { existsSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { errorCode, messageOf } from "../values/errors.ts";
import { field, isArray, type Json, stringAt } from "../values/json.ts";
import { parseJson } from "../values/json-text.ts";
import { digestsOf, type Image } from "./image.ts";
import { makePipe, readPipe, writePipe } from "./pipes.ts";
import { type NodeStage, STAGES } from "./protocol.ts";

/** An image as Eraser's containers pass it to each other. */
export type ListedImage = {
  readonly image_id: string;
  readonly names: readonly string[];
  readonly digests: readonly string[];
  /** Why it should go, for the record. Eraser has no such field. */
  readonly cause?: string;
};

const LOOK_MS = 100;

export function listed(image: Image): ListedImage {
  return { image_id: image.id, names: image.tags, digests: digestsOf(image) };
}

function refuseList(): never {
  throw new Error("expected a JSON list of {image_id, names, digests}");
}

/** Go writes an empty list as null. */
function itemsOf(list: Json | undefined): readonly Json[] {
  if (list === null || list === undefined) return [];
  return isArray(list) ? list : refuseList();
}

/** The writer may be a custom scanner, or a container of another version. */
export function parseImageList(text: string): ListedImage[] {
  const textsOf = (list: Json | undefined): string[] =>
    itemsOf(list).map((item) => (typeof item === "string" ? item : refuseList()));
  return itemsOf(parseJson(text)).map((item) => ({
    image_id: stringAt(item, "image_id") || refuseList(),
    names: textsOf(field(item, "names")),
    digests: textsOf(field(item, "digests")),
    cause: stringAt(item, "cause"),
  }));
}

/**
 * One container's side of the folder that a node's containers share. Lists travel over Eraser's named pipes, each made
 * by its writer. Keelson's own containers also hold a socket each, whose closing tells the others of its death.
 */
export class Handoff {
  private readonly ending = new AbortController();

  constructor(
    private readonly folder: string,
    private readonly stage: NodeStage,
  ) {
    createServer((peer) => peer.on("error", () => {}).unref())
      .listen(join(folder, `${stage}.sock`))
      .unref();
    for (const other of STAGES) if (other !== stage) this.watch(other);
  }

  /** Aborts when another container has died. Its reason says which. */
  get signal(): AbortSignal {
    return this.ending.signal;
  }

  async send(pipe: "collectScan" | "scanErase", images: readonly ListedImage[]): Promise<void> {
    makePipe(join(this.folder, pipe));
    await writePipe(join(this.folder, pipe), JSON.stringify(images), this.signal);
  }

  async receive(pipe: "collectScan" | "scanErase"): Promise<ListedImage[]> {
    const text = await readPipe(join(this.folder, pipe), this.signal);
    try {
      return parseImageList(text);
    } catch (error) {
      throw new Error(`cannot read the list on ${pipe}: ${messageOf(error)}`);
    }
  }

  /** Lets a custom scanner end. It makes the pipe before it reads its list; Keelson's own does not wait for this. */
  async releaseScanner(): Promise<void> {
    const pipe = join(this.folder, "eraseCompleteScan");
    if (!existsSync(pipe)) return;
    const patience = AbortSignal.timeout(60_000);
    await writePipe(pipe, "complete", patience).catch((error: unknown) => {
      // A scanner that made the pipe and left without reading it must not hold up the Pod.
      if (!patience.aborted && errorCode(error) !== "EPIPE")
        throw new Error(`cannot tell the scanner to end: ${messageOf(error)}`);
    });
  }

  /** From now on, this container's end is no failure. */
  finish(): void {
    writeFileSync(join(this.folder, `${this.stage}.done`), "");
  }

  private watch(other: NodeStage): void {
    let hasStarted = true;
    const socket = connect(join(this.folder, `${other}.sock`))
      .unref()
      .resume();
    socket.on("error", (error: NodeJS.ErrnoException) => {
      hasStarted = error.code !== "ENOENT";
    });
    socket.on("close", () => {
      if (!hasStarted) setTimeout(() => this.watch(other), LOOK_MS).unref();
      else if (!existsSync(join(this.folder, `${other}.done`)))
        this.ending.abort(new Error(`the ${other} ended before its work was done`));
    });
  }
}
