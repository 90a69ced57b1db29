import type { Request } from "../engine/request.ts";
import type { ResourceAttributes } from "../kube/access.ts";
import { isAllowed } from "../kube/access.ts";
import type { KubeClient } from "../kube/client.ts";
import { hasStatus } from "../kube/errors.ts";
import type { Names, RoleName } from "../names.ts";
import type { Eventually } from "../values/eventually.ts";
import { stringAt } from "../values/json.ts";

/** Under which user each role acts, and what it may do. */
export class Identities {
  private ownUser?: Promise<string | undefined>;
  private backgroundUser?: string;

  /** `ownRoles` are those that run in this process. */
  constructor(
    private readonly client: KubeClient,
    private readonly names: Names,
    private readonly ownRoles: readonly RoleName[],
  ) {}

  /** The username that a role acts under: its ServiceAccount under the chart, and otherwise this process's own. */
  async userOf(role: RoleName): Promise<string | undefined> {
    this.ownUser ??= this.whoAmI();
    const own = await this.ownUser.catch((error: unknown) => {
      this.ownUser = undefined;
      throw error;
    });
    const underChart = own === undefined || this.ownRoles.some((ours) => own === this.names.user(ours));
    return underChart && !this.ownRoles.includes(role) ? this.names.user(role) : own;
  }

  /** Whether a role, wherever it runs, may do something. */
  async roleMay(role: RoleName, attributes: ResourceAttributes): Promise<boolean> {
    const user = await this.userOf(role);
    return isAllowed(this.client, attributes, user === (await this.ownUser) ? undefined : user);
  }

  /** Whether the background role sent a request. Answers at once unless the request carries that role's field manager. */
  isFromBackground(request: Request): Eventually<boolean> {
    const user = stringAt(request.requester?.userInfo, "username");
    this.backgroundUser ??= this.names.user("background");
    if (user === this.backgroundUser) return true;
    if (stringAt(request.wire, "options", "fieldManager") !== this.names.backgroundFieldManager) return false;
    // Outside the chart, the role may share its identity with people.
    return this.userOf("background").then((own) => user === own);
  }

  private async whoAmI(): Promise<string | undefined> {
    const body = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
    try {
      const review = await this.client.request({
        method: "POST",
        path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        body,
      });
      return stringAt(review, "status", "userInfo", "username");
    } catch (error) {
      if (hasStatus(error, 403, 404)) return undefined;
      throw error;
    }
  }
}
