import { basename, resolve } from "node:path";
import { qualifiedName } from "../../engine/facts.ts";
import { CEL_GROUP, LEGACY_GROUP } from "../../engine/kinds.ts";
import type { CompiledException, CompiledPolicy } from "../../engine/policy.ts";
import { loadAll } from "../../evaluate/policy-loader.ts";
import type { Document, Manifest } from "../../manifests/documents.ts";
import { filesAt, STDIN } from "../../manifests/files.ts";
import { InputProblem } from "../../manifests/problem.ts";
import { loadDocuments, loadManifests, readManifests } from "../../manifests/resources.ts";
import { describeDiagnostic } from "../../offline/policies.ts";
import { EXIT_BAD_INPUT, EXIT_CLEAN, EXIT_FINDINGS, problemsIn, UsageError } from "../../support/exit.ts";
import { pathOf } from "../../values/field-path.ts";
import { type JsonObject, stringsAt } from "../../values/json.ts";
import { keyOf, nameOf } from "../../values/objects.ts";
import type { ClusterChoice } from "../apply/cluster.ts";
import { compareInCluster, comparisonOnFiles } from "./check/real.ts";
import { type Conversion, convert } from "./conversion.ts";
import { Declined, decline } from "./declined.ts";
import { reorderings } from "./order.ts";
import { isWithin, OutputFolder, yamlOf } from "./output.ts";
import { convertSuite } from "./suite.ts";
import { Catalog } from "./types.ts";

export interface ConvertOptions extends Pick<ClusterChoice, "kubeconfig" | "context"> {
  readonly output?: string;
  readonly crd?: readonly string[];
  readonly checkWith?: readonly string[];
  readonly cluster?: boolean;
}

const SUITE_FILE = /^kyverno-test\.ya?ml$/;

function say(text: string): void {
  process.stderr.write(`${text}\n`);
}

function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? one : many}`;
}

function isLegacy({ value }: Manifest): boolean {
  return String(value.apiVersion).startsWith(`${LEGACY_GROUP}/`) && /Policy/.test(String(value.kind));
}

function titleOf(document: JsonObject): string {
  return `${document.kind} ${keyOf(document)}`;
}

function crdsIn(manifests: readonly Manifest[]): JsonObject[] {
  return manifests.map(({ value }) => value).filter(({ kind }) => kind === "CustomResourceDefinition");
}

/** `sources` are the documents that the path of the refusal may be in, the policy first. */
function describe(error: Declined, sources: readonly [Manifest, ...Manifest[]]): string {
  const { part } = error;
  const source = sources.find(({ value }) => part && pathOf(value, part)) ?? sources[0];
  const path = [...((part && pathOf(source.value, part)) ?? []), ...error.path];
  return describeDiagnostic({
    source,
    diagnostic: {
      severity: "error",
      code: "unsupported",
      path,
      problem: `declined: ${error.message}`,
      hint: error.hint,
    },
  }).message;
}

/** One run of the command. */
class Run {
  /** What stands for each legacy document. */
  private readonly replacements = new Map<JsonObject, JsonObject[]>();
  private readonly conversions = new Map<JsonObject, Conversion>();
  /** The CEL documents among the inputs. */
  private readonly existing: ReadonlyMap<string, Manifest>;
  private readonly owners = new Map<string, string>();
  private readonly realObjects = new Set<string>();
  private reordered: readonly string[] = [];
  private readonly tally = { declined: 0, derived: 0, suites: 0, suitesLeft: 0 };

  constructor(
    private readonly manifests: readonly Manifest[],
    private readonly catalog: Catalog,
    private readonly comparisons: readonly ((conversion: Conversion) => Promise<readonly string[]>)[],
  ) {
    const inCel = manifests.filter(({ value }) => String(value.apiVersion).startsWith(`${CEL_GROUP}/`));
    this.existing = new Map(inCel.map((each) => [titleOf(each.value), each]));
  }

  async convertAll(): Promise<void> {
    const loaded = loadAll(this.manifests.filter(isLegacy));
    const broken = new Map(
      loaded.diagnostics.filter(({ diagnostic }) => diagnostic.severity === "error").map((each) => [each.source, each]),
    );
    for (const { source, diagnostic } of broken.values())
      this.refuse(
        describeDiagnostic({
          source,
          diagnostic: { ...diagnostic, problem: `declined: it does not load: ${diagnostic.problem}` },
        }).message,
      );
    for (const policy of loaded.policies) {
      const exceptions = loaded.exceptions.filter(({ policies }) =>
        policies.some(({ name }) => name === qualifiedName(policy.facts)),
      );
      const [source, ...others] = [policy.facts, ...exceptions].flatMap((each) => loaded.sources.get(each) ?? []);
      try {
        await this.convertOne(policy, exceptions);
      } catch (error) {
        if (!(error instanceof Declined) || !source) throw error;
        this.refuse(describe(error, [source, ...others]));
      }
    }
    this.reordered = reorderings(
      new Map(
        loaded.policies.map((each) => [each, this.conversions.get(each.facts.document)?.converted.policies ?? [each]]),
      ),
    );
    const converted = new Set(
      [...this.conversions.values()].flatMap(({ original }) =>
        original.policies.map(({ facts }) => qualifiedName(facts)),
      ),
    );
    for (const exception of loaded.exceptions) {
      const [source, missing] = [
        loaded.sources.get(exception),
        exception.policies.find(({ name }) => !converted.has(name)),
      ];
      if (source && missing)
        this.refuse(
          describe(
            new Declined(
              `its policy ${missing.name} was not converted`,
              "keep this exception for that policy, or convert the two together",
            ),
            [source],
          ),
        );
    }
  }

  private refuse(message: string): void {
    this.tally.declined++;
    say(message);
  }

  private async convertOne(policy: CompiledPolicy, exceptions: readonly CompiledException[]): Promise<void> {
    const { document } = policy.facts;
    const title = titleOf(document);
    const conversion = await convert(policy, exceptions, this.catalog);
    const made = conversion.rules.flatMap(({ policies }) => policies);
    const claims = [
      ...made.map((each) => [titleOf(each), title] as const),
      ...[...conversion.exceptions].flatMap(([exception, documents]) =>
        documents.map((each) => [titleOf(each), `${title} ${titleOf(exception)}`] as const),
      ),
    ];
    const titles = claims.map(([each]) => each);
    const [taken] =
      claims.find(([each, owner], at) => (this.owners.get(each) ?? owner) !== owner || titles.indexOf(each) !== at) ??
      [];
    if (taken?.startsWith("PolicyException ")) decline(`${taken} would stand for two exceptions`, "rename one of them");
    if (taken) decline(`${taken} would stand for two rules`, "rename the policy or the rule");
    const judged: (readonly string[])[] = [];
    for (const compare of this.comparisons) judged.push(await compare(conversion));
    for (const each of judged.flat()) this.realObjects.add(each);
    for (const [each, owner] of claims) this.owners.set(each, owner);
    this.tally.derived += conversion.tried;
    this.conversions.set(document, conversion);
    this.replacements.set(document, made);
    for (const [exception, documents] of conversion.exceptions)
      this.replacements.set(exception, [...(this.replacements.get(exception) ?? []), ...documents]);
    say(`${title} becomes ${made.map((each) => `${each.kind} ${nameOf(each)}`).join(", ")}`);
    for (const note of conversion.notes) say(`  note: ${note}`);
    for (const each of titles) {
      const namesake = this.existing.get(each);
      if (namesake)
        say(`  note: ${each} is also at ${namesake.file}:${namesake.lineOf()}. Applying one replaces the other.`);
    }
  }

  get documents(): JsonObject[] {
    return this.manifests.flatMap(({ value }) => this.replacements.get(value) ?? []);
  }

  /** A file keeps its other documents, but not the legacy ones that were declined. */
  addTo(output: OutputFolder): void {
    for (const file of new Set(
      this.manifests.filter(({ value }) => this.replacements.has(value)).map((each) => each.file),
    ))
      output.add(
        file,
        this.manifests
          .filter((each) => each.file === file)
          .flatMap((each) => this.replacements.get(each.value) ?? (isLegacy(each) ? [] : [each.value])),
      );
  }

  private conversionsIn(path: string): Conversion[] | undefined {
    const own = this.manifests.filter(
      (each) => isLegacy(each) && each.value.kind !== "PolicyException" && isWithin(path, resolve(each.file)),
    );
    const found = own.flatMap(({ value }) => this.conversions.get(value) ?? []);
    return found.length > 0 && found.length === own.length ? found : undefined;
  }

  async addSuite(document: Document, output: OutputFolder): Promise<void> {
    const policies = stringsAt(document.value, "policies").map((path) => resolve(document.file, "..", path));
    if (!policies.some((path) => this.conversionsIn(path))) return;
    try {
      const { document: suite, needs } = await convertSuite(document, (path) => this.conversionsIn(path));
      const outside = needs.find((path) => !output.holds(path));
      if (outside)
        decline(`it needs ${outside}, which is outside what is being converted`, "convert a folder that holds both");
      output.add(document.file, [suite]);
      for (const path of needs) output.copy(path);
      this.tally.suites++;
    } catch (error) {
      const problems =
        error instanceof Declined
          ? [
              new InputProblem(
                document.file,
                document.lineOf(error.path),
                `suite not converted: ${error.message}`,
                error.hint,
              ),
            ]
          : problemsIn(error);
      if (!problems) throw error;
      for (const { message } of problems) say(message);
      this.tally.suitesLeft++;
    }
  }

  /** Gives the exit code. */
  summarize(): number {
    const { declined, derived, suites, suitesLeft } = this.tally;
    const made = [...this.conversions.values()].flatMap(({ converted }) => converted.policies).length;
    say(`\nConverted ${counted(this.conversions.size, "policy", "policies")} into ${made}, and declined ${declined}.`);
    if (suites + suitesLeft > 0) say(`Converted ${counted(suites, "test suite")}, and left ${suitesLeft}.`);
    if (made > 0) {
      const others = this.comparisons.length > 0 ? `, and on ${counted(this.realObjects.size, "real object")}` : "";
      say(
        `Originals and results agreed on ${counted(derived, "request")} derived from the policies${others}. That is evidence, not proof.`,
      );
      say(
        "Reports will show the new policies' names and no rule. A skip may show as a pass, and an error as a failure or the reverse.",
      );
    }
    if (this.reordered.length > 0)
      say(
        "A cluster will run some mutations in another order. That matters if one reads or sets what another sets, and was not checked:",
      );
    for (const each of this.reordered) say(`  ${each}`);
    return declined + suitesLeft > 0 ? EXIT_FINDINGS : EXIT_CLEAN;
  }
}

export async function runConvert(paths: readonly string[], options: ConvertOptions): Promise<number> {
  if (options.output === "") throw new UsageError("-o needs the name of a folder");
  if (!options.cluster && (options.kubeconfig ?? options.context) !== undefined)
    throw new UsageError("--kubeconfig and --context go with --cluster");
  const problems: InputProblem[] = [];
  const isSuite = ({ file }: { readonly file: string }): boolean => SUITE_FILE.test(basename(file));
  const manifests = [
    ...readManifests(paths, { onProblem: (problem) => void (isSuite(problem) || problems.push(problem)) }),
  ].filter((each) => !isSuite(each));
  for (const { message } of problems) say(message);
  if (!manifests.some(isLegacy)) {
    if (problems.length > 0) return EXIT_BAD_INPUT;
    throw new UsageError(`no legacy policy was found in ${paths.join(", ")}`);
  }
  const crds = crdsIn(loadManifests(options.crd ?? []));
  if (options.crd?.length && crds.length === 0)
    throw new UsageError(`no CustomResourceDefinition was found in ${options.crd.join(", ")}`);
  const samples = loadManifests(options.checkWith ?? []);
  if (options.checkWith?.length && samples.length === 0)
    throw new UsageError(`no resource was found in ${options.checkWith.join(", ")}`);
  const run = new Run(manifests, new Catalog([...crds, ...crdsIn(manifests)]), [
    ...(samples.length > 0 ? [comparisonOnFiles(samples)] : []),
    ...(options.cluster ? [(conversion: Conversion) => compareInCluster(conversion, options)] : []),
  ]);
  await run.convertAll();
  if (options.output === undefined) process.stdout.write(yamlOf(run.documents));
  else {
    const output = new OutputFolder(options.output, paths);
    run.addTo(output);
    const found = paths
      .filter((path) => path !== STDIN && !problems.some(({ file }) => file === path))
      .flatMap((path) => filesAt(path, { accepts: (name) => SUITE_FILE.test(name), entersHidden: true }));
    for (const { path } of found.filter((each) => isSuite({ file: each.path })))
      for (const document of loadDocuments(path)) await run.addSuite(document, output);
    output.write();
  }
  const code = run.summarize();
  return problems.length > 0 ? EXIT_BAD_INPUT : code;
}
