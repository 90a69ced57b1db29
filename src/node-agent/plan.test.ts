import fc from "fast-check";
import { expect, test } from "vitest";
import { compileExclusions, parseExclusionList } from "./exclusions.ts";
import { planRemoval } from "./plan.ts";
import { removeImages } from "./removal.ts";

const hash = (digit) => `sha256:${digit.repeat(64)}`;
const nginx = {
  id: hash("1"),
  tags: ["docker.io/library/nginx:latest", "registry.example:5000/web/front:v2"],
  digests: [`docker.io/library/nginx@${hash("2")}`],
  bytes: 10,
  pinned: false,
};
const ALIASES = [
  nginx.id,
  "1".repeat(64),
  hash("2"),
  "nginx",
  "library/nginx:latest",
  `nginx:1.2@${hash("2")}`,
  ...nginx.tags,
  ...nginx.digests,
];
const UNUSED = { containers: [], volumes: [], sandboxes: [] };
const decide = ({ image = nginx, wanted = ["*"], usage = {}, excluded = [] }) =>
  planRemoval([image], wanted, { ...UNUSED, ...usage }, compileExclusions(excluded))[0];

test("an image is removed, and protected, under any of its names", () => {
  const alias = fc.constantFrom(...ALIASES);
  const property = fc.property(alias, alias, (asked, other) => {
    const wanted = [asked];
    expect(decide({ wanted }).remove).toBe(true);
    expect(decide({ wanted, usage: { containers: [other] } }).reason).toBe("in use by a container");
    expect(decide({ wanted, usage: { volumes: [other] } }).reason).toBe("mounted as an image volume");
    expect(decide({ wanted, usage: { sandboxes: [other] } }).reason).toBe("the sandbox image");
    expect(decide({ wanted, excluded: [other] }).reason).toBe(`excluded by ${other}`);
    expect(decide({ wanted, image: { ...nginx, pinned: true } }).reason).toBe("pinned");
  });
  fc.assert(property, { seed: 1 });
});

test.each(["nginx:1.2", "ngin", "nginx*", "registry.example:5000/web/front", hash("3"), ""])(
  "%j does not ask for it",
  (name) => expect(decide({ wanted: [name] })).toMatchObject({ remove: false, reason: "not listed" }),
);

test.each([
  ["docker.io/library/*", true],
  ["docker.io/library/nginx:*", true],
  ["nginx:*", true],
  ["registry.example:5000/web/front", true],
  ["registry.example:5000/web/front:v1", false],
  ["docker.io/nginx:*", true],
  ["index.docker.io/library/*", true],
  ["Registry.Example:5000/*", true],
  ["Registry.Example:5000/web/front:v2", true],
  ["registry.example:5000", true],
  ["registry.example", false],
  ["111111111111", true],
  ["sha256:2222222222222", true],
  ["111111111112", false],
  ["docker.io/other/*", false],
  ["registry.example:5000/web", false],
])("the exclusion %s protects it: %s", (entry, protects) =>
  expect(decide({ excluded: [entry] }).remove).toBe(!protects),
);

test.each(["nginx", "docker.io/nginx", "index.docker.io/library/nginx"])("%s protects every tag", (entry) => {
  const image = { ...nginx, tags: ["docker.io/library/nginx:1.25"], digests: [] };
  expect(decide({ image, excluded: [entry] }).reason).toBe(`excluded by ${entry}`);
});

test("an image named pause stays, whatever the runtime tells", () =>
  expect(decide({ image: { ...nginx, tags: ["registry.k8s.io/pause:3.10"] } }).remove).toBe(false));

test.each([
  "",
  "{",
  "[]",
  "null",
  '{"exclude": ["a"]}',
  '{"excluded": "a"}',
  '{"excluded": [1]}',
  '{"excluded": ["a, b"]}',
  '{"excluded": [""]}',
  '{"excluded": ["https://registry.example/*"]}',
  '{"excluded": ["registry.example/.*"]}',
  '{"excluded": ["nginx:.*"]}',
  '{"excluded": ["a"], "excluded": ["b"]}',
  '{\n\t"excluded":["a"],\n\t"excluded":["b"]\n}',
])("the exclusion list %j is malformed", (text) => expect(() => parseExclusionList(text)).toThrow());

test("an image that comes into use after the plan is made stays, and a failed removal does not stop the rest", async () => {
  const images = ["a", "b", "c"].map((digit) => ({ ...nginx, id: hash(digit), tags: [], digests: [] }));
  const containers = [];
  const runtime = {
    images: async () => images,
    image: async (id) => images.find((image) => image.id === id),
    usage: async () => ({ containers: [...containers], volumes: [], sandboxes: [] }),
    remove: async (id) => {
      containers.push(hash("b"));
      if (id === hash("a")) throw new Error("busy");
    },
  };
  const outcomes = [];
  for await (const { outcome, reason } of removeImages(runtime, {
    wanted: ["*"],
    exclusions: () => compileExclusions([]),
    isTooNew: () => false,
    dryRun: false,
  })) {
    outcomes.push(`${outcome}: ${reason}`);
  }
  expect(outcomes).toEqual(["failed: busy", "kept: in use by a container", "removed: unused"]);
});
