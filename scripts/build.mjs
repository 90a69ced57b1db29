// One CommonJS bundle per command, so that each loads only its own code.
import { spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { pageScriptDefinition } from "./page-script.mjs";
import { vendoredApart, vendorFiles } from "./vendor.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

// The offline commands need these at once, and resolving them at run time costs more than bundling them.
const bundled = new Set(["@exodus/bytes", "commander", "croner"]);
// It has no CommonJS form.
bundled.add("cborg");

const commands = readdirSync(join(root, "src/cli/commands"))
  .filter((file) => /^[a-z-]+\.ts$/.test(file))
  .map((file) => ({ in: `src/cli/commands/${file}`, out: `commands/${file.slice(0, -".ts".length)}` }));

// Registries, signatures and clouds are one more bundle, which a command reads only when a policy asks about an image.
const registryApart = {
  name: "registry-apart",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\/service\.ts$/ }, ({ resolveDir }) =>
      resolveDir === join(root, "src/lookups/registry") ? { path: "#registry", external: true } : undefined,
    );
  },
};

// Commander needs this only for subcommands that are programs of their own, and loading it also loads sockets and streams.
const noSubprocesses = {
  name: "no-subprocesses",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:child_process$/ }, ({ importer }) =>
      importer.includes(join("node_modules", "commander")) ? { path: "child_process", namespace: "unused" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "unused" }, () => ({ contents: "module.exports = {}" }));
  },
};

const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: [
    { in: "src/cli/launcher.ts", out: "keelson" },
    { in: "src/cli/main.ts", out: "main" },
    { in: "src/index.ts", out: "index" },
    { in: "src/lookups/registry/service.ts", out: "registry" },
    ...commands,
  ],
  outdir: "dist",
  bundle: true,
  format: "cjs",
  platform: "node",
  target: "node20",
  supported: { "dynamic-import": false },
  external: Object.keys(dependencies).filter((name) => !bundled.has(name)),
  loader: { ".yaml": "text", ".proto": "text", ".css": "text", ".html": "text", ".txt": "text" },
  // `createRequire` takes a path as well as a URL, and nothing else may use this in a bundle.
  define: { "import.meta.url": "__filename", ...pageScriptDefinition() },
  plugins: [registryApart, vendoredApart, noSubprocesses],
  logLevel: "warning",
  write: false,
});

/** Replaces a file in one step, so that a running test never reads half of it. */
function replace(path, contents) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, contents);
  renameSync(`${path}.${process.pid}`, path);
}

/** esbuild leaves regular expressions as they are, and one wide character doubles a whole bundle in memory. */
function inAscii(text) {
  return text.replace(/[\u0080-\uffff]/g, (wide) => `\\u${wide.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// The first line tells a code cache which build it belongs to.
for (const { path, text } of outputFiles)
  replace(path, text.startsWith("#!") ? text : `// ${hash("sha256", text)}\n${inAscii(text)}`);
replace(join(root, "dist/index.d.ts"), readFileSync(join(root, "src/api.d.ts")));
for (const { path, text } of await vendorFiles(root)) replace(path, text);
const imports = { "#registry": "./registry.js", "#vendor/*": "./vendor/*.js" };
replace(join(root, "dist/package.json"), `${JSON.stringify({ type: "commonjs", imports })}\n`);
chmodSync(join(root, "dist/keelson.js"), 0o755);

// A first run fills each command's code cache, so it should use much of the engine.
const warmUps = [
  [
    "apply",
    "examples/policies",
    "scripts/warm-up.yaml",
    "--builtin",
    "pod-security/restricted",
    "-r",
    "examples/manifests",
    "--output-format",
    "json",
  ],
  ["test", "examples"],
  [
    "check",
    "examples",
    "--builtin",
    "pod-security/restricted",
    "--policy",
    "examples/policies",
    "--policy",
    "scripts/warm-up.yaml",
  ],
];
for (const args of warmUps) {
  rmSync(join(root, `dist/commands/${args[0]}.js.cache`), { force: true });
  const options = { cwd: root, encoding: "utf8", stdio: ["ignore", "ignore", "pipe"] };
  const { status, stderr } = spawnSync(process.execPath, ["dist/keelson.js", ...args], options);
  // The examples hold violations, which exit 1.
  if ((status !== 0 && status !== 1) || !existsSync(join(root, `dist/commands/${args[0]}.js.cache`)))
    throw new Error(`keelson ${args.join(" ")} did not fill its code cache: ${stderr}`);
}
