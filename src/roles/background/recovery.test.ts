// G24 and G25: what the role does when sources, objects, leaders and the API server come and go.
import { describe, expect } from "vitest";
import { configMap, legacyPolicy } from "../../../test/support/admission.ts";
import {
  background,
  both,
  causes,
  done,
  generated,
  generating,
  later,
  made,
  names,
  service,
  trigger,
} from "../../../test/support/generating.ts";
import { eventually, rolesTest as test } from "../../../test/support/roles.ts";

const source = (size, name = "source") => configMap(name, "keelson", { size });
const cloning = (generate = {}) => generating({ clone: { namespace: "keelson", name: "source" }, ...generate });
const pages = ({ api }) => api.list("ConfigMap").filter(({ metadata }) => metadata.name.includes("-ledger-"));
const claims = (roles) => pages(roles).flatMap(({ data = {} }) => Object.values(data).map((text) => JSON.parse(text)));
const stuck = (roles) =>
  roles.stored(generating()).status?.conditions.find(({ type }) => type === "BackgroundWorkDone");
const TERMINATING = {
  code: 403,
  message: "unable to create new content in namespace keelson because it is being terminated",
};
const isGeneratedWrite = (method, path) => method !== "GET" && path.includes("/default/configmaps");

/** Changes the cluster while no leader runs. */
async function restarted(start, first, change) {
  await first.stop();
  change(first.api);
  return start(background, first.api);
}

test("a leader whose term ends while it still loads the generated objects stops", async ({ start }) => {
  const first = await generated(start);
  let isLoading = false;
  const second = await restarted(start, first, (api) => {
    api.refuses = (_method, path) => {
      if (path !== "/api/v1/configmaps") return undefined;
      isLoading = true;
      return new Promise(() => {});
    };
  });
  await eventually(() => expect(isLoading).toBe(true));
  await expect(second.stop()).resolves.toBeUndefined();
});

describe.concurrent("what is owed", () => {
  test("is recorded again when its page is deleted", async ({ start }) => {
    const roles = await generated(start);
    const before = claims(roles);
    // The leader may not have listed the page yet, and then hears only of a later deletion.
    await eventually(() =>
      expect(
        roles.api.calls.some(({ query }) => query.has("watch") && query.get("labelSelector")?.includes("ledger")),
      ).toBe(true),
    );
    for (const page of pages(roles)) roles.api.remove(page);
    await eventually(() => expect(claims(roles)).toEqual(before));
    expect(before).toHaveLength(1);
  });

  test("outlasts a namespace that is being deleted", async ({ start }) => {
    const roles = await start(both, [generating({ namespace: "keelson", synchronize: false })]);
    let refused = 0;
    roles.api.refuses = (method, path, { body }) =>
      method === "POST" && path.endsWith("/configmaps") && body.metadata.name === "web" && ++refused
        ? TERMINATING
        : undefined;
    await roles.apply(service("web"));
    await eventually(() => expect(refused).toBeGreaterThan(1));
    roles.api.refuses = () => undefined;
    await eventually(() => expect(made(roles, "web", "keelson")).toBeDefined());
  });

  test("is recorded for each trigger, and forgotten with it", async ({ start }) => {
    const roles = await generated(start);
    expect(claims(roles)).toEqual([
      {
        policy: "ClusterPolicy//gen",
        policyUid: roles.stored(generating()).metadata.uid,
        trigger: {
          apiVersion: "v1",
          kind: "Service",
          namespace: "default",
          name: "web",
          uid: roles.stored(service("web")).metadata.uid,
        },
        debts: [{ rule: "rule", operation: "CREATE", basis: { generation: 1, trigger: expect.any(String) } }],
      },
    ]);
    await roles.delete(service("web"));
    await eventually(() => expect(claims(roles)).toEqual([]));
  });

  test("comes back if it is deleted while no leader runs, and a trigger older than its policy still gets nothing", async ({
    start,
  }) => {
    const first = await generated(start, generating(), [service("older")]);
    const roles = await restarted(start, first, (api) => api.remove(made(first)));
    await eventually(() => expect(made(roles)).toBeDefined());
    await later(roles);
    expect(names(roles)).toEqual(["web"]);
  });

  test("goes if its policy stops matching while no leader runs", async ({ start }) => {
    const narrowed = generating({}, { match: { any: [{ resources: { kinds: ["Service"], names: ["other"] } }] } });
    const roles = await restarted(start, await generated(start), (api) => api.put(narrowed));
    await eventually(() => expect([causes(roles), claims(roles)]).toEqual([["its trigger no longer matches"], []]));
  });

  test("keeps its random value when its trigger changed with no request", async ({ start }) => {
    const first = await generated(start, generating({ data: { data: { key: "{{ random('[a-z]{12}') }}" } } }));
    const before = [made(first), claims(first)];
    const roles = await restarted(start, first, (api) =>
      api.patch(service("web"), { metadata: { annotations: { revision: "2" } } }),
    );
    await eventually(() => expect(claims(roles)).not.toEqual(before[1]));
    expect(made(roles)).toEqual(before[0]);
  });

  test("is not inherited by a policy that is deleted and made again", async ({ start }) => {
    const first = await generated(start);
    const roles = await restarted(start, first, (api) => {
      for (const object of [made(first), generating()]) api.remove(object);
      api.put(generating());
    });
    await eventually(() => expect(claims(roles)).toEqual([]));
    expect(names(roles)).toEqual([]);
  });

  test("is taken from the objects of a release that kept no record, which stay as they are", async ({ start }) => {
    const first = await generated(start);
    const before = made(first);
    const second = await restarted(start, first, (api) => pages(first).map((page) => api.remove(page)));
    await eventually(() => expect(claims(second)).toHaveLength(1));
    expect(made(second)).toEqual(before);
    const third = await restarted(start, second, (api) => api.remove(before));
    await eventually(() => expect(made(third)).toBeDefined());
  });

  test("survives a damaged entry, and a page that someone deletes", async ({ start }) => {
    const first = await generated(start);
    const roles = await restarted(start, first, (api) => api.patch(pages(first)[0], { data: { junk: "{" } }));
    await eventually(() => expect(Object.keys(pages(roles)[0].data)).not.toContain("junk"));
    roles.api.remove(pages(roles)[0]);
    const next = await restarted(start, roles, () => {});
    await eventually(() => expect(claims(next)).toHaveLength(1));
  });

  test("keeps its request until it is recorded", async ({ start }) => {
    const roles = await start(both);
    await roles.install(generating());
    roles.api.refuses = (method, path) => (method === "PATCH" && path.includes("-ledger-") ? 500 : undefined);
    await roles.apply(service("web"));
    await eventually(() => expect(roles.logged("reconciliation failed").length).toBeGreaterThan(1));
    expect(roles.api.list("UpdateRequest")).toHaveLength(1);
    roles.api.refuses = () => undefined;
    await done(roles);
    expect(claims(roles)).toHaveLength(1);
  });

  test("to two triggers outlives either of them", async ({ start }) => {
    const roles = await generated(start, generating({ name: "web" }));
    await trigger(roles, service("second"));
    await later(roles);
    expect(claims(roles)).toHaveLength(2);
    await roles.delete(service("second"));
    const holder = () => made(roles)?.metadata.labels["generate.kyverno.io/trigger-uid"];
    await eventually(() => expect(holder()).toBe(roles.stored(service("web")).metadata.uid));
    await roles.delete(service("web"));
    await eventually(() => expect(names(roles)).toEqual([]));
  });

  test("by two policies at once outlives either of them", async ({ start }) => {
    const policies = ["gen", "twin"].map((name) => ({ ...generating(), metadata: { name } }));
    const roles = await start({ ...both, genWorkers: 4 });
    await roles.install(...policies);
    const all = ["a", "b", "c", "d", "e", "f"];
    for (const name of all) await trigger(roles, service(name));
    roles.api.remove(policies[1]);
    const owners = () => all.map((name) => made(roles, name)?.metadata.labels["generate.kyverno.io/policy-name"]);
    await eventually(() => expect(owners()).toEqual(all.map(() => "gen")));
  });

  test("is not taken back and forth by two triggers", async ({ start }) => {
    const first = await generated(start, generating({ name: "web" }));
    await trigger(first, service("second"));
    const before = made(first);
    const roles = await restarted(start, first, () => {});
    await later(roles);
    expect(made(roles)).toEqual(before);
  });
});

describe.concurrent("a source", () => {
  test("that is replaced is copied again, even by the next leader", async ({ start }) => {
    const first = await generated(start, cloning(), [source("1")]);
    first.api.remove(source("1"));
    await eventually(() => expect(names(first)).toEqual([]));
    first.api.put(source("2"));
    await eventually(() => expect(made(first)?.data).toEqual({ size: "2" }));
    first.api.remove(source("2"));
    await eventually(() => expect(names(first)).toEqual([]));
    const roles = await restarted(start, first, (api) => api.put(source("3")));
    await eventually(() => expect(made(roles)?.data).toEqual({ size: "3" }));
  });

  test.for([true, false])("that comes late is copied, with synchronize %s", async (synchronize, { start }) => {
    const roles = await start(both);
    await roles.install(cloning({ synchronize }));
    await roles.apply(service("web"));
    await eventually(() => expect(roles.logged("reconciliation failed").length).toBeGreaterThan(1));
    roles.api.put(source("1"));
    await done(roles);
    expect(made(roles).data).toEqual({ size: "1" });
  });

  test("is followed however many others are, on a bounded number of watches", async ({ start }) => {
    const all = Array.from({ length: 300 }, (_, index) => `s${index}`);
    const clone = { namespace: "keelson", name: "{{ request.object.metadata.name }}" };
    const objects = all.flatMap((name) => [service(name), source("1", name)]);
    const roles = await start({ ...background, genWorkers: 8 }, [
      ...objects,
      generating({ clone, generateExisting: true }),
    ]);
    await eventually(() => expect(names(roles)).toHaveLength(all.length));
    for (const name of all) roles.api.put(source("2", name));
    await eventually(() => expect(all.filter((name) => made(roles, name).data.size !== "2")).toEqual([]));
    const watched = roles.api.calls.map(({ query }) => query.get("fieldSelector")).filter((text) => /=s\d/.test(text));
    expect(new Set(watched).size).toBe(256);
  });
});

describe.concurrent("work that fails", () => {
  test("shows in the policy's status, has one Event, and is never given up", async ({ start }) => {
    const roles = await start(both);
    await roles.install(generating());
    roles.api.refuses = (method, path) => (isGeneratedWrite(method, path) ? 403 : undefined);
    await roles.apply(service("web"));
    await eventually(() =>
      expect(stuck(roles)).toMatchObject({ status: "False", message: expect.stringContaining("Service default/web") }),
    );
    expect(roles.metric("keelson_background_stuck")).toBe(1);
    expect(roles.events().filter((event) => event.includes("PolicyError"))).toHaveLength(1);
    roles.api.refuses = () => undefined;
    await eventually(() => expect([names(roles), stuck(roles)]).toEqual([["web"], undefined]));
  });

  test("is called off by deleting its UpdateRequest", async ({ start }) => {
    const roles = await start(both);
    await roles.install(cloning({ synchronize: false }));
    await roles.apply(service("web"));
    await eventually(() => expect(roles.logged("reconciliation failed")).not.toEqual([]));
    roles.api.remove(roles.api.list("UpdateRequest")[0]);
    await later(roles);
    roles.api.put(source("1"));
    await later(roles);
    expect(names(roles)).toEqual([]);
  });

  test("does not make another object's random value anew on each try", async ({ start }) => {
    const output = (name) => ({
      list: "`[1]`",
      apiVersion: "v1",
      kind: "ConfigMap",
      namespace: "default",
      name,
      data: { data: { key: "{{ random('[a-z]{12}') }}" } },
    });
    const roles = await start(both);
    await roles.install(
      legacyPolicy("gen", "Service", { generate: { synchronize: true, foreach: [output("web"), output("refused")] } }),
    );
    roles.api.refuses = (_method, _path, { body }) => (body.metadata?.name === "refused" ? 403 : undefined);
    await roles.apply(service("web"));
    await eventually(() => expect(roles.logged("reconciliation failed").length).toBeGreaterThan(2));
    expect(
      roles.api.history.filter(({ object }) => object.kind === "ConfigMap" && object.metadata.name === "web"),
    ).toHaveLength(1);
  });

  test("waits for a policy that cannot run to be mended", async ({ start }) => {
    const admission = await start({ roles: ["admission"] });
    await admission.install(generating());
    await admission.apply(service("web"));
    await admission.load(generating({ name: "{{ to_lowr(@) }}" }));
    const roles = await start(background, admission.api);
    await later(roles);
    await roles.load(generating());
    await done(roles);
    expect(names(roles)).toEqual(["web"]);
  });
});

test("an object that is being created while its policy is deleted goes too", async ({ start }) => {
  const roles = await start(both);
  await roles.install(generating());
  let proceed;
  roles.api.refuses = (method, path) =>
    method === "POST" && path.endsWith("/default/configmaps")
      ? new Promise((resolve) => {
          proceed = resolve;
        })
      : undefined;
  const match = { any: [{ resources: { kinds: ["Namespace"], names: ["default"] } }] };
  roles.api.put(generating({ generateExisting: true }, { match }));
  await eventually(() => expect(proceed).toBeDefined());
  roles.api.remove(generating());
  await eventually(() => expect(roles.installation.policies.list()).toEqual([]));
  proceed();
  await eventually(() => expect(causes(roles)).toEqual(["its policy was deleted"]));
});

describe.concurrent("nothing is deleted", () => {
  test("on the word of a policy cache that the API server does not confirm", async ({ start }) => {
    const roles = await generated(start);
    roles.api.refuses = (method, path) => (method === "GET" && path.endsWith("/clusterpolicies/gen") ? 503 : undefined);
    roles.api.remove(generating());
    await eventually(() => expect(roles.logged("reconciliation failed").length).toBeGreaterThan(1));
    expect(names(roles)).toEqual(["web"]);
    roles.api.refuses = () => undefined;
    await eventually(() => expect(causes(roles)).toEqual(["its policy was deleted"]));
  });

  test("because a default value stood in for a lookup that failed", async ({ start }) => {
    const apiCall = {
      urlPath: "/api/v1/namespaces/keelson/configmaps/source",
      default: { data: { size: "fallback" } },
    };
    const policy = generating({ name: "size-{{ found.data.size }}" }, { context: [{ name: "found", apiCall }] });
    const roles = await start(both, [source("1")]);
    await roles.install(policy);
    await trigger(roles);
    roles.api.refuses = (_method, path) => (path.endsWith("/configmaps/source") ? 500 : undefined);
    await roles.apply(service("web", { wants: "yes", turn: "a" }));
    await eventually(() => expect(roles.logged("reconciliation failed")).not.toEqual([]));
    expect(causes(roles)).toEqual([]);
    roles.api.refuses = () => undefined;
    await done(roles);
    expect(names(roles)).toEqual(["size-1"]);
  });
});

describe.concurrent("a request", () => {
  test("for a second update is not ended by the first one being stored", async ({ start }) => {
    const policy = generating({ data: { data: { turn: "{{ request.object.metadata.labels.turn || 'none' }}" } } });
    const first = await generated(start, policy);
    await first.stop();
    const admission = await start({ roles: ["admission"] }, first.api);
    await admission.apply(service("web", { wants: "yes", turn: "a" }));
    const oldObject = admission.stored(service("web"));
    const next = { ...oldObject, metadata: { ...oldObject.metadata, labels: { wants: "yes", turn: "b" } } };
    await admission.admit(next, { operation: "UPDATE", oldObject });
    const roles = await start(background, first.api);
    await eventually(() => expect(made(roles).data.turn).toBe("a"));
    roles.api.put(next);
    await done(roles);
    expect(made(roles).data.turn).toBe("b");
  });

  test("that is too large to cache is read when its turn comes, and others' long annotations stay", async ({
    start,
  }) => {
    const roles = await generated(
      start,
      generating({ data: { data: { turn: "{{ request.object.metadata.labels.turn || 'none' }}" } } }),
    );
    const annotations = { notes: "n".repeat(20_000) };
    roles.api.patch(made(roles), { metadata: { annotations } });
    roles.api.patch(service("web"), { metadata: { annotations } });
    await trigger(roles, service("web", { wants: "yes", turn: "a" }));
    expect(made(roles)).toMatchObject({ data: { turn: "a" }, metadata: { annotations } });
  });
});
