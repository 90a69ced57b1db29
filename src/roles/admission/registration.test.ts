import { describe, expect } from "vitest";
import { celPolicy, configMap, isReady, legacyPolicy, requireLabel } from "../../../test/support/admission.ts";
import { eventually, startApi, rolesTest as test } from "../../../test/support/roles.ts";

const admission = { roles: ["admission"] };
const VALIDATING = "keelson-resource-validating-webhook-cfg";
const team = requireLabel("team");
const needsTeam = legacyPolicy("team", "ConfigMap", team);
const vpol = (name, resource, spec = {}, namespace = "") =>
  celPolicy(
    `${namespace && "Namespaced"}ValidatingPolicy`,
    name,
    resource,
    { validations: [{ expression: "true" }], ...spec },
    namespace,
  );
const configuration = ({ api }) => api.find("ValidatingWebhookConfiguration", VALIDATING);
const notIn = (name) => ({ key: "kubernetes.io/metadata.name", operator: "NotIn", values: [name] });
const matchConditions = [{ name: "named", expression: "object.metadata.name == 'a'" }];

describe.concurrent("webhooks", () => {
  test("G4: they are as narrow as the policies, and spare kube-system and Keelson", async ({ start }) => {
    const roles = await start(admission);
    expect(configuration(roles).webhooks).toEqual([]);
    await roles.install(needsTeam);
    expect(configuration(roles).webhooks).toMatchObject([
      {
        name: "validate.keelson.svc-fail",
        failurePolicy: "Fail",
        timeoutSeconds: 10,
        sideEffects: "NoneOnDryRun",
        namespaceSelector: { matchExpressions: [notIn("kube-system"), notIn("keelson")] },
        rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], scope: "Namespaced" }],
      },
    ]);
    expect(roles.webhooks("Mutating")).toEqual([]);
    roles.api.remove(needsTeam);
    await eventually(() => expect(configuration(roles).webhooks).toEqual([]));
  });

  test("rules follow kinds, operations and exclusions", async ({ start }) => {
    const roles = await start(admission);
    const match = (resources) => ({ match: { any: [{ resources }] } });
    await roles.install(
      legacyPolicy("a", "", {
        ...team,
        ...match({ kinds: ["Node", "example.com/v1/Widget"], operations: ["CREATE"] }),
      }),
      legacyPolicy("b", "Secret", {
        ...team,
        exclude: { any: [{ resources: { operations: ["DELETE", "CONNECT"] } }] },
      }),
      legacyPolicy("c", "*", { mutate: { patchStrategicMerge: { metadata: { labels: { a: "b" } } } } }),
    );
    const brief = ({ rules }) =>
      rules.map(({ apiGroups, resources, operations }) => `${apiGroups}/${resources} ${operations}`);
    expect(brief(configuration(roles).webhooks[0])).toEqual([
      "/nodes CREATE",
      "/secrets CREATE,UPDATE",
      "example.com/widgets CREATE",
    ]);
    expect(brief(roles.webhooks("Mutating")[0])).toEqual(["*/*,pods/ephemeralcontainers CREATE,UPDATE"]);
  });

  test("a tenant's conditions get a webhook of their own, for its namespace alone", async ({ start }) => {
    const roles = await start(admission);
    await roles.install(
      legacyPolicy(
        "own",
        "ConfigMap",
        team,
        { webhookConfiguration: { matchConditions, timeoutSeconds: 3 } },
        "default",
      ),
    );
    const [webhook] = configuration(roles).webhooks;
    expect(webhook).toMatchObject({ matchConditions, timeoutSeconds: 3 });
    expect(webhook.namespaceSelector.matchExpressions).toContainEqual({ ...notIn("default"), operator: "In" });
    expect((await roles.review("/validate/fail/finegrained/default/own", configMap("a"))).denial).toContain(
      "needs team",
    );
    expect((await roles.review("/validate/fail", configMap("a"))).denial).toBeUndefined();
  });

  test("a CEL policy's conditions on Pods are rewritten for their controllers", async ({ start }) => {
    const roles = await start(admission);
    const conditions = [{ name: "host", expression: "has(object.spec.hostname)" }];
    await roles.install(
      vpol("pods", "pods", {
        matchConditions: conditions,
        autogen: { podControllers: { controllers: ["deployments"] } },
      }),
    );
    expect(configuration(roles).webhooks[0].matchConditions.map(({ expression }) => expression)).toEqual([
      "!((object.apiVersion == 'v1' && object.kind =='Pod')) || (has(object.spec.hostname))",
      "!((object.apiVersion == 'apps/v1' && object.kind =='Deployment')) || (has(object.spec.template.spec.hostname))",
    ]);
  });

  test("G27: with no room for a webhook each, tenants' policies share one, and keep their conditions", async ({
    start,
  }) => {
    const named = (name) => [{ name: "named", expression: `object.metadata.name == '${name}'` }];
    const tenants = Array.from({ length: 100 }, (_, at) => [
      legacyPolicy(
        `l${at}`,
        "ConfigMap",
        team,
        { webhookConfiguration: { matchConditions: named(`l${at}`) } },
        "default",
      ),
      vpol(
        `c${at}`,
        "configmaps",
        { matchConditions: named(`c${at}`), validations: [{ expression: "false" }] },
        "default",
      ),
    ]).flat();
    const api = await startApi(tenants);
    api.refuses = (_method, _path, { body }) => (JSON.stringify(body ?? "").length > 100_000 ? 413 : undefined);
    const roles = await start(admission, api);
    await roles.install(vpol("own", "secrets", { matchConditions }));
    expect(
      configuration(roles)
        .webhooks.map(({ name }) => name)
        .sort(),
    ).toEqual([
      "nvpol.validate.keelson.svc-pooled-fail-namespaced",
      "validate.keelson.svc-pooled-fail-namespaced",
      "vpol.validate.keelson.svc-fail-finegrained-own",
    ]);
    expect((await roles.admit(configMap("l7"))).denial).toMatch(/l7:\s+rule: .*needs team[^:]*$/s);
    expect((await roles.admit(configMap("c7"))).denial).toContain("c7");
    expect((await roles.admit(configMap("other"))).denial).toBeUndefined();
    for (const policy of tenants.slice(2)) api.remove(policy);
    await eventually(() => expect(configuration(roles).webhooks.filter((one) => one.matchConditions)).toHaveLength(3));
  });

  test("G27: a policy that names more resources than fit gets a wider webhook, in its own namespace", async ({
    start,
  }) => {
    const roles = await start(admission);
    const resources = ["secrets", ...Array.from({ length: 4000 }, (_, at) => `${"x".repeat(200)}${at}`)];
    const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources }];
    await roles.install(vpol("long", "secrets", { matchConstraints: { resourceRules } }, "default"), needsTeam);
    const [narrow, wide] = configuration(roles).webhooks.toSorted((a, b) => (a.name > b.name ? -1 : 1));
    expect(narrow.rules).toMatchObject([{ resources: ["configmaps"] }]);
    expect(wide.rules).toMatchObject([{ resources: ["*/*"], operations: ["CREATE"], scope: "Namespaced" }]);
    expect(wide.namespaceSelector.matchExpressions).toContainEqual({ ...notIn("default"), operator: "In" });
  });

  test("--exclude-bootstrap-resources adds a condition to fail-closed webhooks alone, until it is turned off", async ({
    start,
  }) => {
    const names = ({ matchConditions = [] }) => matchConditions.map(({ name }) => name);
    const first = await start({ ...admission, excludeBootstrapResources: true });
    await first.install(needsTeam, legacyPolicy("open", "Node", team, { failurePolicy: "Ignore" }));
    expect(configuration(first).webhooks.map(names)).toEqual([[], ["keelson-exclude-bootstrap-resources"]]);
    await first.stop();
    const second = await start({ ...admission, autoUpdateWebhooks: false }, first.api);
    await eventually(() => expect(configuration(second).webhooks.map(names)).toEqual([[], []]));
  });

  test("one that is edited or deleted is repaired", async ({ start }) => {
    const roles = await start(admission);
    await roles.install(needsTeam);
    const { webhooks } = configuration(roles);
    roles.api.patch(configuration(roles), { webhooks: [] });
    await eventually(() => expect(configuration(roles).webhooks).toEqual(webhooks));
    roles.api.remove(configuration(roles));
    await eventually(() => expect(configuration(roles).webhooks).toEqual(webhooks));
  });

  test("G1: a restart never empties them", async ({ start }) => {
    const first = await start(admission);
    await first.install(needsTeam);
    await first.stop();
    const since = first.api.history.length;
    const second = await start(admission, first.api);
    await second.install(legacyPolicy("later", "Secret", team));
    const versions = first.api.history.slice(since).filter(({ object }) => object.metadata.name === VALIDATING);
    expect(versions.map(({ object }) => object.webhooks[0].rules[0].resources)).toEqual([["configmaps", "secrets"]]);
  });

  test("the ConfigMap adds selectors, conditions and labels, and an uninstall removes all (G4)", async ({ start }) => {
    const roles = await start(admission);
    await roles.install(needsTeam);
    const objectSelector = { matchLabels: { checked: "yes" } };
    await roles.configure({
      webhooks: JSON.stringify({ objectSelector }),
      matchConditions: JSON.stringify(matchConditions),
      webhookLabels: '{"a":"b"}',
    });
    await eventually(() =>
      expect(configuration(roles)).toMatchObject({
        metadata: { labels: { a: "b" } },
        webhooks: [{ objectSelector, matchConditions }],
      }),
    );
    await roles.configure({}, { "keelson.dev/uninstalling": "true" });
    for (const stage of ["Validating", "Mutating"])
      await eventually(() => expect(roles.api.list(`${stage}WebhookConfiguration`)).toEqual([]));
  });

  test("without --auto-update-webhooks they start wide, and an operator's edit stays", async ({ start }) => {
    const roles = await start({ ...admission, autoUpdateWebhooks: false });
    const [wide] = configuration(roles).webhooks;
    expect(wide).toMatchObject({ failurePolicy: "Fail", rules: [{ resources: ["*/*"], operations: ["*"] }] });
    const narrowed = { ...wide, rules: [{ ...wide.rules[0], resources: ["configmaps"] }] };
    roles.api.patch(configuration(roles), {
      webhooks: [{ ...narrowed, clientConfig: { ...wide.clientConfig, caBundle: "old" } }],
    });
    await eventually(() => expect(configuration(roles).webhooks).toEqual([narrowed]));
    await roles.install(needsTeam);
    expect((await roles.admit(configMap("a"))).denial).toContain("needs team");
  });
});

describe.concurrent("statuses", () => {
  const conditions = (roles, policy) => {
    const { status } = roles.stored(policy);
    return (status.conditionStatus ?? status).conditions;
  };

  test("G6: a stored policy that cannot run says why, and the others are ready", async ({ start }) => {
    const broken = legacyPolicy("broken", "Pod", {
      validate: { deny: { conditions: { all: [{ key: "{{ to_lowr(@) }}", operator: "Equals", value: "a" }] } } },
    });
    const brokenCel = vpol("broken", "pods", { validations: [{ expression: "1 +" }] });
    const pods = legacyPolicy("pods", "Pod", team);
    const roles = await start(admission, [broken, brokenCel]);
    await roles.install(pods, vpol("cel", "secrets"));
    for (const policy of [broken, brokenCel]) {
      await eventually(() =>
        expect(conditions(roles, policy)).toMatchObject([
          { status: "False", message: expect.stringContaining("the policy cannot run: ") },
        ]),
      );
      expect(isReady(roles.stored(policy))).toBe(false);
    }
    expect(roles.stored(pods).status).toMatchObject({
      rulecount: { validate: 1, mutate: 0, generate: 0, verifyimages: 0 },
      autogen: { rules: [{ name: "autogen-rule" }, { name: "autogen-cronjob-rule" }] },
    });
    expect(roles.metric("keelson_policies_broken")).toBe(2);
  });

  test("a status is written again after a 404 that is not about the policy", async ({ start }) => {
    const roles = await start(admission);
    let refusals = 2;
    roles.api.refuses = (method, path) =>
      method === "PATCH" && path.endsWith("/status") && refusals-- > 0
        ? { code: 404, message: "the server could not find the requested resource" }
        : undefined;
    await roles.install(needsTeam);
    expect([isReady(roles.stored(needsTeam)), refusals < 0]).toEqual([true, true]);
  });

  test("G27: a webhook that the API server refuses holds up no other policy", async ({ start }) => {
    const roles = await start(admission);
    roles.api.refuses = (_method, _path, { body }) =>
      body.webhooks?.some((one) => one.matchConditions) ? 422 : undefined;
    const refused = legacyPolicy("refused", "Secret", team, { webhookConfiguration: { matchConditions } });
    await roles.load(refused);
    await roles.install(needsTeam, vpol("cel", "secrets", { matchConditions }));
    await eventually(() =>
      expect(conditions(roles, refused)).toMatchObject([
        { status: "False", message: "the API server refuses its webhook: Refused" },
      ]),
    );
    expect(
      configuration(roles)
        .webhooks.map(({ name }) => name)
        .sort(),
    ).toEqual(["validate.keelson.svc-fail", "vpol.validate.keelson.svc-fail-finegrained-cel"]);
  });

  test("G27: a configuration that is refused holds up no other, and its policies say so until it is stored", async ({
    start,
  }) => {
    const api = await startApi();
    api.refuses = (method, path, { body }) =>
      method !== "GET" && (path.includes("mutatingwebhook") || /-(exception|policy)-/.test(body?.metadata?.name))
        ? 403
        : undefined;
    const roles = await start(admission, api);
    const adds = legacyPolicy("adds", "Secret", {
      mutate: { patchStrategicMerge: { metadata: { labels: { a: "b" } } } },
    });
    await roles.load(adds);
    await roles.install(needsTeam);
    expect((await roles.admit(configMap("a"))).denial).toContain("needs team");
    expect(api.find("ValidatingWebhookConfiguration", "keelson-global-context-validating-webhook-cfg")).toBeDefined();
    const message = "the API server refuses the configuration keelson-resource-mutating-webhook-cfg: Refused";
    await eventually(() => expect(conditions(roles, adds)).toMatchObject([{ status: "False", message }]));
    api.refuses = () => undefined;
    await eventually(() => expect(roles.stored(adds)).toSatisfy(isReady));
    expect(roles.webhooks("Mutating")).toHaveLength(1);
  });

  test("a policy is not ready before its webhook is stored", async ({ start }) => {
    const roles = await start(admission);
    let refusals = 0;
    roles.api.refuses = (method, path) =>
      method === "PUT" && path.endsWith(VALIDATING) && refusals++ < 2 ? 500 : undefined;
    await roles.install(needsTeam);
    const { history } = roles.api;
    const registered = history.findIndex(
      ({ object }) => object.metadata.name === VALIDATING && object.webhooks.length > 0,
    );
    expect(registered).toBeGreaterThan(0);
    expect(history.findIndex(({ object }) => isReady(object))).toBeGreaterThan(registered);
  });

  test("a CEL policy says which rights the reports role lacks", async ({ start }) => {
    const roles = await start(admission);
    roles.api.allows = ({ verb }) => verb !== "watch";
    const policy = vpol("cel", "secrets", {}, "default");
    await roles.load(policy);
    await eventually(() =>
      expect(roles.stored(policy).status.conditionStatus).toMatchObject({
        ready: false,
        conditions: expect.arrayContaining([
          expect.objectContaining({ type: "WebhookConfigured", status: "True" }),
          expect.objectContaining({
            message: "Policy is not ready for reporting, missing permissions: watch /v1, Resource=secrets: .",
          }),
        ]),
      }),
    );
  });

  test("a global context entry is ready once loaded, or says why not", async ({ start }) => {
    const entry = (name, urlPath) => ({
      apiVersion: "kyverno.io/v2",
      kind: "GlobalContextEntry",
      metadata: { name },
      spec: { apiCall: { urlPath, refreshInterval: "1h" } },
    });
    const [good, bad] = [entry("good", "/api/v1/namespaces"), entry("bad", "/api/v1/absent")];
    const roles = await start(admission, [good, bad]);
    await eventually(() => expect(conditions(roles, good)).toMatchObject([{ type: "Ready", status: "True" }]));
    await eventually(() => expect(conditions(roles, bad)).toMatchObject([{ type: "Ready", status: "False" }]));
    expect(roles.stored(good).status.lastRefreshTime).toMatch(/^\d{4}-/);
  });
});
