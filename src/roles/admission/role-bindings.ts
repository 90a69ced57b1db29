import type { Cluster } from "../../cluster/cluster.ts";
import type { Requester } from "../../engine/request.ts";
import { CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS } from "../../kube/resources.ts";
import { type Json, type JsonObject, jsonEquals, objectsAt, stringAt, stringsAt } from "../../values/json.ts";
import { addMember, removeMember } from "../../values/multimap.ts";
import { namespaceOf } from "../../values/objects.ts";

const MAX_KNOWN = 4096;

type Roles = Pick<Requester, "roles" | "clusterRoles">;

function slim({ metadata, subjects = [], roleRef = {} }: JsonObject): JsonObject {
  const kept = ["name", "namespace", "uid", "resourceVersion"].map((key) => [key, stringAt(metadata, key) ?? ""]);
  return { metadata: Object.fromEntries(kept), subjects, roleRef };
}

function subjectKeys(binding: JsonObject | undefined): string[] {
  return objectsAt(binding, "subjects").map(({ kind, name, namespace }) =>
    kind === "ServiceAccount"
      ? `User system:serviceaccount:${namespace || namespaceOf(binding)}:${name}`
      : `${kind} ${name}`,
  );
}

/** Knows which roles each user and group is bound to. */
export class RoleBindings {
  private readonly bySubject = new Map<string, Set<JsonObject>>();
  /** By username. Emptied whenever a binding changes. */
  private readonly known = new Map<Json | undefined, Roles & { readonly groups: Json | undefined }>();

  constructor(cluster: Pick<Cluster, "informers">) {
    for (const type of [ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS]) {
      cluster.informers.followVital(type.resource, type, { transform: slim }).onChange((binding, old) => {
        this.known.clear();
        if (old) for (const key of subjectKeys(old)) removeMember(this.bySubject, key, old);
        if (binding) for (const key of subjectKeys(binding)) addMember(this.bySubject, key, binding);
      });
    }
  }

  /** Its roles are worked out only if a policy reads them. */
  requester(userInfo: JsonObject): Requester {
    return new BoundRequester(userInfo, this);
  }

  rolesOf(userInfo: JsonObject): Roles {
    const { username, groups } = userInfo;
    const known = this.known.get(username);
    if (known && jsonEquals(known.groups, groups)) return known;
    if (this.known.size >= MAX_KNOWN) this.known.clear();
    const found = {
      groups,
      roles: this.findRoles(userInfo, "Role"),
      clusterRoles: this.findRoles(userInfo, "ClusterRole"),
    };
    this.known.set(username, found);
    return found;
  }

  private findRoles(userInfo: JsonObject, kind: "Role" | "ClusterRole"): string[] {
    const keys = [`User ${userInfo.username}`, ...stringsAt(userInfo, "groups").map((group) => `Group ${group}`)];
    const bindings = keys
      .flatMap((key) => [...(this.bySubject.get(key) ?? [])])
      .filter((binding) => stringAt(binding, "roleRef", "kind") === kind);
    const names = bindings.map(
      (binding) => `${kind === "Role" ? `${namespaceOf(binding)}:` : ""}${stringAt(binding, "roleRef", "name")}`,
    );
    return [...new Set(names)].sort();
  }
}

class BoundRequester implements Requester {
  #found?: Roles;
  readonly #bindings: RoleBindings;

  constructor(
    readonly userInfo: JsonObject,
    bindings: RoleBindings,
  ) {
    this.#bindings = bindings;
  }

  get roles(): readonly string[] {
    this.#found ??= this.#bindings.rolesOf(this.userInfo);
    return this.#found.roles;
  }

  get clusterRoles(): readonly string[] {
    this.#found ??= this.#bindings.rolesOf(this.userInfo);
    return this.#found.clusterRoles;
  }
}
