import { expect, onTestFinished, test } from "vitest";
import { eventually, Roles, startApi } from "../../../test/support/roles.ts";
import { seal, unseal } from "./sealing.ts";

const secret = (password) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { namespace: "default", name: "db" },
  data: { password: btoa(password) },
});
const NOTES = { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace: "default", name: "notes" } };

const POLICY = {
  apiVersion: "kyverno.io/v1",
  kind: "ClusterPolicy",
  metadata: { name: "rotations" },
  spec: {
    rules: [
      {
        name: "note",
        match: { any: [{ resources: { kinds: ["Secret"], names: ["db"], operations: ["UPDATE"] } }] },
        mutate: {
          targets: [{ apiVersion: "v1", kind: "ConfigMap", namespace: "default", name: "notes" }],
          patchStrategicMerge: { data: { was: "{{ sha1(request.oldObject.data.password) }}" } },
        },
      },
    ],
  },
};

test("a rule sees a Secret's old data, which no UpdateRequest shows", async () => {
  const api = await startApi([secret("old password"), NOTES]);
  const admission = await Roles.start(api, { roles: ["admission"] });
  onTestFinished(() => admission.stop().then(() => api.stop()));
  await admission.install(POLICY);
  const oldObject = admission.stored(secret(""));
  const updated = { ...oldObject, data: secret("new password").data };
  await admission.admit(updated, { operation: "UPDATE", oldObject });
  api.put(updated);
  expect(api.list("UpdateRequest")).toHaveLength(1);
  expect(JSON.stringify(api.list("UpdateRequest"))).not.toMatch(new RegExp(`password|${btoa("old password")}`));

  const background = await Roles.start(api, { roles: ["background"] });
  onTestFinished(() => background.stop());
  const was = process.getBuiltinModule("node:crypto").hash("sha1", btoa("old password"));
  await eventually(() => expect(background.stored(NOTES).data).toEqual({ was }));

  const sealed = await seal(admission.installation, { a: "b" }, "one policy");
  expect([
    await unseal(admission.installation, sealed, "one policy"),
    await unseal(admission.installation, sealed, "another"),
  ]).toEqual([{ a: "b" }, undefined]);
});

test("a request whose key is lost gets an Event, and a key of the wrong length is named", async () => {
  const api = await startApi([secret("old password"), NOTES]);
  const admission = await Roles.start(api, { roles: ["admission"] });
  onTestFinished(() => admission.stop().then(() => api.stop()));
  await admission.install(POLICY);
  const oldObject = admission.stored(secret(""));
  await admission.admit({ ...oldObject, data: {} }, { operation: "UPDATE", oldObject });
  api.put({ ...api.find("Secret", "keelson-request-key", "keelson"), data: { key: btoa("short") } });
  await expect(seal(admission.installation, {}, "")).rejects.toThrow("keelson/keelson-request-key holds no key");

  const background = await Roles.start(api, { roles: ["background"] });
  onTestFinished(() => background.stop());
  await eventually(() => expect(background.events().join()).toMatch(/PolicyError.*cannot decrypt the old Secret/));
});
