import { hasWildcard, matchesWildcard } from "../values/wildcard.ts";
import type { PolicyFacts, Selector } from "./facts.ts";
import { qualifiedName } from "./facts.ts";
import type { RuleType } from "./kinds.ts";
import type { CompiledException, CompiledPolicy } from "./policy.ts";
import type { Request } from "./request.ts";
import { bySort } from "./sort.ts";

/** The policies that may match one kind of request, by namespace. Each list keeps the set's order. */
interface Candidates {
  readonly everywhere: readonly CompiledPolicy[];
  readonly byNamespace: ReadonlyMap<string, readonly CompiledPolicy[]>;
}

const NONE: readonly never[] = [];

/** An immutable snapshot of policies and exceptions. Policies run in the order given. */
export class PolicySet {
  private readonly index = new Map<RuleType, (request: Request) => Candidates>();
  private readonly exceptionsByPolicy = new Map<PolicyFacts, readonly CompiledException[]>();

  constructor(
    readonly policies: readonly CompiledPolicy[],
    readonly exceptions: readonly CompiledException[] = [],
  ) {
    for (const type of new Set(policies.flatMap(({ run }) => Object.keys(run) as RuleType[])))
      this.index.set(
        type,
        bySort((request) => this.collect(type, request)),
      );
  }

  /** Policies with a rule of this type that may match. Each still does its own exact matching. */
  candidates(type: RuleType, request: Request): readonly CompiledPolicy[] {
    const found = this.index.get(type)?.(request);
    if (!found) return NONE;
    return found.byNamespace.get(request.namespace) ?? found.everywhere;
  }

  private collect(type: RuleType, request: Request): Candidates {
    const everywhere: CompiledPolicy[] = [];
    const byNamespace = new Map<string, CompiledPolicy[]>();
    for (const policy of this.policies) {
      if (!policy.run[type]) continue;
      const rules = policy.facts.rules.filter(
        (rule) => rule.type === type || (type === "validate" && rule.type === "verifyImages"),
      );
      const selectors = rules
        .flatMap((rule) => rule.selectors)
        .filter((selector) => maySelect(selector, type, request));
      if (selectors.length === 0 && !request.isPayload) continue;
      const namespaces = request.namespace ? namespacesOf(policy.facts, selectors) : undefined;
      if (!namespaces) for (const list of [everywhere, ...byNamespace.values()]) list.push(policy);
      for (const namespace of namespaces ?? []) {
        byNamespace.set(namespace, [...(byNamespace.get(namespace) ?? everywhere), policy]);
      }
    }
    return { everywhere, byNamespace };
  }

  /** One policy, with the exceptions that name it. */
  only(policy: CompiledPolicy): PolicySet {
    return new PolicySet([policy], this.exceptionsFor(policy.facts));
  }

  exceptionsFor(policy: PolicyFacts): readonly CompiledException[] {
    if (this.exceptions.length === 0) return NONE;
    let found = this.exceptionsByPolicy.get(policy);
    if (!found) {
      found = this.exceptions.filter((exception) => namesPolicy(exception, policy));
      this.exceptionsByPolicy.set(policy, found);
    }
    return found;
  }
}

export function namesPolicy(exception: CompiledException, policy: PolicyFacts): boolean {
  if (exception.dialect !== policy.dialect) return false;
  return exception.policies.some(({ name, kind }) =>
    kind === undefined
      ? name === qualifiedName(policy)
      : kind === policy.kind && (name === policy.name || name === qualifiedName(policy)),
  );
}

function maySelect(selector: Selector, type: RuleType, request: Request): boolean {
  // Generation also reacts to operations that end a match, and scans and offline runs make up their operation.
  const operationMatters = type === "validate" || type === "mutate" || type === "verifyImages";
  if (operationMatters && selector.resource === undefined && selector.operations?.includes(request.operation) === false)
    return false;
  if (!matchesWildcard(selector.group, request.resource.group)) return false;
  return selector.kind === undefined
    ? matchesWildcard(selector.resource, request.resource.resource)
    : matchesWildcard(selector.kind, request.parentKind ?? request.kind.kind);
}

/** The only namespaces in which a policy can match, where they can be listed. */
function namespacesOf(policy: PolicyFacts, selectors: readonly Selector[]): Set<string> | undefined {
  if (policy.namespace) return new Set([policy.namespace]);
  const names = selectors.flatMap(({ namespaces }) => namespaces ?? ["*"]);
  return names.some(hasWildcard) ? undefined : new Set(names);
}
