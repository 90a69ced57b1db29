import { MAX_STORED_LENGTH, MAX_UNPACKED_BYTES } from "../../cluster/image-history.ts";
import { CONFIG_MAPS } from "../../kube/resources.ts";
import { LABELS } from "../../names.ts";
import type { Verdicts } from "../../node-agent/messages.ts";
import { pack, unpack } from "../../support/packed.ts";
import { numberAt, objectsAt, stringAt } from "../../values/json.ts";
import type { NodeImagesDeps } from "./deps.ts";

type Deps = Pick<NodeImagesDeps, "client" | "names">;

/** One node's word on an image or, with no node, what two have agreed on. An empty cause lets the image stay. */
interface Witness {
  readonly node?: string;
  readonly cause: string;
}

const VERSION = 1;
const KEY = "verdicts";
const MAX_STORED_IMAGES = 10_000;
/** Within a job, where forgetting a verdict sends a node another Pod. */
const MAX_HELD_IMAGES = 50_000;
/** An operating system reaches its end of life by the calendar, even under a database that never changes. */
const MAX_AGE_MS = 7 * 24 * 3_600_000;

/**
 * The verdicts for one database and one set of scanner settings, which `key` stands for. A node's verdict holds for
 * that node alone until a second node agrees, so one that lies decides nothing for the others.
 */
export class VerdictBook {
  /** By image id, the one used longest ago first. */
  private readonly images = new Map<string, readonly Witness[]>();

  constructor(
    private readonly key: string,
    private readonly sinceMs: number,
  ) {}

  /** Empty if the text is damaged, too old, or for another key. */
  static parse(text: string | undefined, key: string, nowMs: number): VerdictBook {
    const stored = unpack(VERSION, text, MAX_UNPACKED_BYTES);
    const sinceMs = numberAt(stored, "sinceMs") ?? 0;
    if (stored?.key !== key || nowMs - sinceMs >= MAX_AGE_MS) return new VerdictBook(key, nowMs);
    const book = new VerdictBook(key, sinceMs);
    for (const entry of objectsAt(stored, "verdicts")) {
      const [id, cause] = [stringAt(entry, "id"), stringAt(entry, "cause")];
      if (id && cause !== undefined)
        book.images.set(id, [...(book.images.get(id) ?? []), { node: stringAt(entry, "node"), cause }]);
    }
    return book;
  }

  /** Undefined where the node must scan the image itself. */
  verdictFor(node: string, id: string): string | undefined {
    return this.images.get(id)?.find((witness) => witness.node === undefined || witness.node === node)?.cause;
  }

  add(node: string, verdicts: Verdicts): void {
    for (const [id, cause] of verdicts) {
      const earlier = this.images.get(id) ?? [];
      if (this.verdictFor(node, id) !== undefined) continue;
      if (earlier.length === 0 && this.images.size >= MAX_HELD_IMAGES) continue;
      const same = earlier.find((witness) => Boolean(witness.cause) === Boolean(cause));
      // The shorter text, so that one node cannot swell what the others are sent.
      const agreed = same && { cause: same.cause.length <= cause.length ? same.cause : cause };
      this.images.set(id, agreed ? [agreed] : [...earlier, { node, cause }]);
    }
  }

  /** Marks images as still on some node, so that they are the last to be dropped. */
  touch(ids: readonly string[]): void {
    for (const id of ids) {
      const witnesses = this.images.get(id);
      if (witnesses && this.images.delete(id)) this.images.set(id, witnesses);
    }
  }

  /** Past a limit, one node's verdicts go before agreed ones, and those used longest ago first. */
  format(maxLength: number = MAX_STORED_LENGTH): string {
    const isAgreed = ([, [first]]: [string, readonly Witness[]]): number => Number(first?.node === undefined);
    const ranked = [...this.images].sort((a, b) => isAgreed(a) - isAgreed(b));
    for (let count = Math.min(ranked.length, MAX_STORED_IMAGES); ; count = Math.floor(count * 0.8)) {
      const verdicts = ranked
        .slice(ranked.length - count)
        .flatMap(([id, witnesses]) => witnesses.map((witness) => ({ id, ...witness })));
      const packed = pack(VERSION, { key: this.key, sinceMs: this.sinceMs, verdicts });
      if (packed.length <= maxLength || count === 0) return packed;
    }
  }
}

function storeName({ names }: Deps): string {
  return `${names.installation}-images-verdicts`;
}

export async function loadVerdicts(deps: Deps, key: string): Promise<VerdictBook> {
  const stored = await deps.client.find(CONFIG_MAPS, deps.names.namespace, storeName(deps));
  return VerdictBook.parse(stringAt(stored, "binaryData", KEY), key, Date.now());
}

export async function saveVerdicts(deps: Deps, book: VerdictBook): Promise<void> {
  const { client, names } = deps;
  const labels = { ...names.managedLabels, [LABELS.imageStore]: KEY };
  const metadata = { name: storeName(deps), namespace: names.namespace, labels };
  await client.apply(CONFIG_MAPS, {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata,
    binaryData: { [KEY]: book.format() },
  });
}
