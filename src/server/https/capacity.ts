export interface ServerLimits {
  readonly maxRequestBytes: number;
  readonly maxConcurrentRequests: number;
}

/** Bodies being read or worked on may together be this many times the largest one. */
const BODIES_IN_MEMORY = 8;

/** What the requests in progress take up together. */
export class Capacity {
  requests = 0;
  bytes = 0;

  constructor(readonly limits: ServerLimits) {}

  get hasPlace(): boolean {
    return this.requests < this.limits.maxConcurrentRequests;
  }

  get maxBytes(): number {
    return this.limits.maxRequestBytes * BODIES_IN_MEMORY;
  }

  get isHalfFull(): boolean {
    return 2 * this.requests >= this.limits.maxConcurrentRequests || 2 * this.bytes >= this.maxBytes;
  }
}

/** One request's body, which counts against the capacity until it is released. */
export class HeldBody {
  size = 0;
  /** Absent once released. */
  private chunks: Buffer[] | undefined = [];

  constructor(private readonly capacity: Capacity) {
    capacity.requests++;
  }

  /** Past a limit, releases the body and gives the status to refuse with. */
  add(chunk: Buffer): 413 | 429 | undefined {
    if (!this.chunks) return undefined;
    const { capacity } = this;
    this.chunks.push(chunk);
    this.size += chunk.length;
    capacity.bytes += chunk.length;
    const isTooLarge = this.size > capacity.limits.maxRequestBytes;
    if (!isTooLarge && capacity.bytes <= capacity.maxBytes) return undefined;
    this.release();
    return isTooLarge ? 413 : 429;
  }

  text(): string | undefined {
    const { chunks } = this;
    return chunks && String(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
  }

  release(): void {
    if (!this.chunks) return;
    this.chunks = undefined;
    this.capacity.requests--;
    this.capacity.bytes -= this.size;
  }
}
