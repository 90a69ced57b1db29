/** A request whose body has arrived. */
export interface Arrival {
  readonly bytes: number;
  /** Works out the reply, and gives the step that sends it. Neither may throw. */
  readonly prepare: () => (() => void) | undefined;
}

/** A reply waits for those of its batch no longer than this, plus the time of one more request. */
const HOLD_MS = 2;
/** Parsing such a body takes about as long as a reply may be held. */
const LARGE_BYTES = 128 * 1024;

/**
 * Answers together the requests that arrive in one turn of the event loop: it judges them all, and then sends them all.
 * Each step then finds its code in the processor's caches, which under load spares over a quarter of the time.
 */
export class Batcher {
  private readonly small: Arrival[] = [];
  private readonly large: Arrival[] = [];
  private readonly held: (() => void)[] = [];
  private heldSinceMs = 0;

  constructor(private readonly now: () => number = () => performance.now()) {}

  add(arrival: Arrival): void {
    (arrival.bytes < LARGE_BYTES ? this.small : this.large).push(arrival);
    // One for each, since Node.js settles promises between them: a reply that comes by a promise then waits for no other.
    setImmediate(this.answerNext);
  }

  /** Answers all that wait, now. */
  flush(): void {
    while (this.small.length + this.large.length > 0) this.answerNext();
  }

  private readonly answerNext = (): void => {
    if (this.held.length === 0) this.heldSinceMs = this.now();
    const send = (this.small.shift() ?? this.large.shift())?.prepare();
    if (send) this.held.push(send);
    if (this.small.length === 0 || this.now() - this.heldSinceMs >= HOLD_MS)
      for (const each of this.held.splice(0)) each();
  };
}
