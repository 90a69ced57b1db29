import type { Request } from "./request.ts";

const MAX_SORTS = 10_000;

/** What many requests have in common. There is one object for each, so it can be the key of a WeakMap. */
interface Sort extends Pick<Request, "kind" | "resource" | "subResource" | "parentKind" | "operation" | "isPayload"> {
  readonly hasNamespace: boolean;
}

/** By resource. */
const sorts = new Map<string, Sort[]>();
let count = 0;
let latest: Sort | undefined;

function isOfSort(request: Request, sort: Sort): boolean {
  return (
    request.kind.kind === sort.kind.kind &&
    request.operation === sort.operation &&
    request.subResource === sort.subResource &&
    request.parentKind === sort.parentKind &&
    request.resource.resource === sort.resource.resource &&
    request.resource.group === sort.resource.group &&
    request.resource.version === sort.resource.version &&
    request.kind.group === sort.kind.group &&
    request.kind.version === sort.kind.version &&
    (request.namespace !== "") === sort.hasNamespace &&
    !request.isPayload === !sort.isPayload
  );
}

function addSortOf({ kind, resource, subResource, parentKind, operation, isPayload, namespace }: Request): Sort {
  if (++count % MAX_SORTS === 0) sorts.clear();
  const sort = { kind, resource, subResource, parentKind, operation, isPayload, hasNamespace: namespace !== "" };
  sorts.set(resource.resource, [...(sorts.get(resource.resource) ?? []), sort]);
  return sort;
}

function sortOf(request: Request): Sort {
  if (!latest || !isOfSort(request, latest))
    latest = sorts.get(request.resource.resource)?.find((sort) => isOfSort(request, sort)) ?? addSortOf(request);
  return latest;
}

/** Works something out once for each sort of request. `compute` must read nothing else of the request. */
export function bySort<T>(compute: (request: Request) => T): (request: Request) => T {
  let answers: WeakMap<Sort, T> | undefined;
  let lastSort: Sort | undefined;
  let last: T | undefined;
  return (request) => {
    const sort = sortOf(request);
    if (sort === lastSort && last !== undefined) return last;
    answers ??= new WeakMap();
    let answer = answers.get(sort);
    if (answer === undefined) {
      answer = compute(request);
      answers.set(sort, answer);
    }
    [lastSort, last] = [sort, answer];
    return answer;
  };
}
