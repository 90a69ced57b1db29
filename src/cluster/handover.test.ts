import { describe, expect } from "vitest";
import { legacyPolicy, pod, requireLabel } from "../../test/support/admission.ts";
import { both, generating, made, service } from "../../test/support/generating.ts";
import { admissionRequest, eventually, namespace, rolesTest as test } from "../../test/support/roles.ts";

const handover = { ...both, handover: true };
const lease = (renewedMs = Date.now()) => ({
  apiVersion: "coordination.k8s.io/v1",
  kind: "Lease",
  metadata: { name: "kyverno", namespace: "kyverno" },
  spec: { holderIdentity: "kyverno-1", leaseDurationSeconds: 600, renewTime: new Date(renewedMs).toISOString() },
});
// Its rule matches nothing that these tests send.
const webhooks = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "MutatingWebhookConfiguration",
  metadata: { name: "kyverno-resource-mutating-webhook-cfg" },
  webhooks: [{ clientConfig: { url: "https://kyverno.invalid/mutate" }, rules: [{ resources: ["gadgets"] }] }],
};
const mark = legacyPolicy("mark", "Pod", {
  mutate: { patchStrategicMerge: { metadata: { labels: { marked: "yes" } } } },
});
const labelled = pod("web", "default", { team: "a" });

describe.concurrent("in a handover", () => {
  test("Keelson validates beside Kyverno, mutates once it has gone, and asks for a retry in between", async ({
    start,
  }) => {
    const roles = await start(handover, [lease(), webhooks, mark, legacyPolicy("team", "Pod", requireLabel("team"))]);
    expect(await roles.admit(labelled)).toEqual({ warnings: [], object: labelled });
    expect((await roles.admit(pod("web"))).denial).toContain("needs team");
    expect(roles.stored(mark).status).toBeUndefined();

    roles.api.put(lease(0));
    await eventually(async () => expect((await roles.admit(labelled)).denial).toContain("but it does not run"));
    roles.api.remove(webhooks);
    const outcomes = new Set();
    await eventually(async () => {
      const { denial, object } = await roles.admit(labelled);
      outcomes.add(denial ? "refused" : object.metadata.labels.marked);
      expect(outcomes).toContain("yes");
    });
    expect(outcomes).not.toContain(undefined);
    await roles.install(mark);
  });

  test("a request is refused for a retry while it cannot be told whether Kyverno runs", async ({ start }) => {
    const roles = await start(handover, [mark]);
    roles.api.refuses = (_method, path) => (path.includes("/kyverno-resource") ? 403 : undefined);
    const [{ path }] = roles.webhooks("Mutating");
    const { body } = await roles.post(path, JSON.stringify({ request: admissionRequest(labelled) }));
    expect(JSON.parse(body).response).toMatchObject({
      allowed: false,
      status: { code: 429, details: { retryAfterSeconds: 1 } },
    });
    expect((await roles.admit(pod("web", "default", { marked: "yes" }))).denial).toBeUndefined();
  });

  test("generation goes back to Kyverno only when what it may have missed is served", async ({ start }) => {
    const background = { ...lease(), metadata: { name: "kyverno-background-controller", namespace: "kyverno" } };
    const since = (ms) => ({ ...lease(), spec: { ...lease().spec, acquireTime: new Date(ms).toISOString() } });
    const old = { ...webhooks, metadata: { ...webhooks.metadata, creationTimestamp: "2020-01-01T00:00:00Z" } };
    // A time to come keeps Kyverno new, however long the test takes.
    const roles = await start(handover, [since(Date.now() + 600_000), background, old, generating()]);
    const queued = () => roles.api.list("UpdateRequest").map(({ metadata }) => metadata.labels["keelson.dev/spare"]);
    const { handover: watch } = roles.installation;
    expect(await watch.holderOf("background")).toBeUndefined();

    roles.api.refuses = (method, path) => (method === "POST" && path.includes("/default/configmaps") ? 503 : undefined);
    await roles.apply(service("early"));
    roles.api.put(since(0));
    await eventually(() => expect(watch.kyvernoHearsTriggers).toBe(true));
    await roles.apply(service("heard"));
    expect(queued().sort()).toEqual(["true", undefined]);
    expect(await watch.holderOf("background")).toBeUndefined();

    roles.api.refuses = (method, path, { body }) =>
      method === "POST" && path.includes("/default/configmaps") && body.metadata.name === "heard" ? 503 : undefined;
    await eventually(async () => expect(await watch.holderOf("background")).toContain("Kyverno holds"));
    expect([made(roles, "early") !== undefined, queued()]).toEqual([true, ["true"]]);
  });

  test("Kyverno's pending UpdateRequests are served, and its finished ones are not", async ({ start }) => {
    const trigger = (name) => ({ ...service(name), metadata: { ...service(name).metadata, uid: `uid-${name}` } });
    const request = (name, state) => ({
      apiVersion: "kyverno.io/v2",
      kind: "UpdateRequest",
      metadata: { name: `ur-${name}`, namespace: "kyverno" },
      spec: {
        requestType: "generate",
        policy: "gen",
        ruleContext: [{ rule: "rule", trigger: { apiVersion: "v1", kind: "Service", namespace: "default", name } }],
        context: { admissionRequestInfo: { operation: "CREATE", admissionRequest: admissionRequest(trigger(name)) } },
      },
      status: { state },
    });
    const stored = [trigger("done"), trigger("web"), request("done", "Completed"), request("web", "Pending")];
    const bare = request("bare", "Pending");
    const unusable = { ...bare, spec: { ...bare.spec, context: {} } };
    const roles = await start(handover, [namespace("kyverno"), generating(), unusable, ...stored]);
    await eventually(() => expect(made(roles)?.metadata.labels["app.kubernetes.io/managed-by"]).toBe("kyverno"));
    await eventually(() =>
      expect(
        roles.api
          .list("UpdateRequest")
          .map(({ metadata, status }) => `${metadata.name} ${status?.state}`)
          .sort(),
      ).toEqual(["ur-bare Skip", "ur-done Completed"]),
    );
    expect(made(roles, "done")).toBeUndefined();
  });
});
