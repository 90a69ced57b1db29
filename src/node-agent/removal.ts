import { messageOf } from "../values/errors.ts";
import type { ContainerRuntime } from "./cri.ts";
import type { Exclusions } from "./exclusions.ts";
import type { Image } from "./image.ts";
import { compileProtection, type Decision, planRemoval } from "./plan.ts";

export interface Removal extends Omit<Decision, "remove"> {
  readonly outcome: "removed" | "would remove" | "kept" | "failed";
}

export interface RemovalOptions {
  readonly wanted: readonly string[];
  /** Asked again before each removal, so that an exclusion added during a run counts. May throw. */
  readonly exclusions: () => Exclusions;
  readonly isTooNew: (image: Image) => boolean;
  readonly dryRun: boolean;
}

/** Plans, and applies the plan. Each image is judged again just before it goes, since a Pod may have started from it. */
export async function* removeImages(
  runtime: ContainerRuntime,
  { wanted, exclusions, isTooNew, dryRun }: RemovalOptions,
): AsyncGenerator<Removal> {
  for (const { remove, ...decision } of planRemoval(
    await runtime.images(),
    wanted,
    await runtime.usage(),
    exclusions(),
  )) {
    if (remove && isTooNew(decision.image)) {
      yield { ...decision, reason: "under the minimum age", outcome: "kept" };
      continue;
    }
    if (!remove || dryRun) {
      yield { ...decision, outcome: remove ? "would remove" : "kept" };
      continue;
    }
    const image = await runtime.image(decision.image.id);
    if (!image) continue;
    const reason = compileProtection(await runtime.usage(), exclusions())(image);
    yield reason !== undefined
      ? { image, reason, outcome: "kept" }
      : await runtime.remove(image.id).then(
          (): Removal => ({ ...decision, outcome: "removed" }),
          (error: unknown): Removal => ({ image, reason: messageOf(error), outcome: "failed" }),
        );
  }
}
