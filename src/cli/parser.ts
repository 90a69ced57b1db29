import { Argument, Option, Command as Parser } from "commander";
import { VERSION } from "../version.ts";
import type { Action, Command, Group } from "./command.ts";
import { type Flag, type Given, kebabCase } from "./flag.ts";

function usageOf({ takes, value: { placeholder } }: Flag<unknown>): string {
  return {
    none: "",
    "one if present": ` [${placeholder}]`,
    one: ` <${placeholder}>`,
    "all up to the next flag": ` <${placeholder}...>`,
  }[takes];
}

function helpOf({ description, value: { choices }, isRequired, repeats, fallback }: Flag<unknown>): string {
  const notes = [
    choices && `${choices.pick} of: ${choices.words.join(", ")}`,
    isRequired && "required",
    repeats && "repeatable",
    fallback && `default: ${fallback}`,
  ].filter(Boolean);
  if (notes.length === 0) return description;
  // A default that is told in words is part of the description, and joins the other notes.
  const [, text, told] = /^(.*) \((default: .*)\)$/.exec(description) ?? ["", description];
  return `${text} (${[...notes, ...(told ? [told] : [])].join("; ")})`;
}

/** The parser only collects each flag's texts. What they mean is up to the flag. */
function addFlags(parser: Parser, { flags }: Action, args: readonly string[]): Given {
  const given = new Map<string, string[]>();
  const note = (name: string, text: string): void => {
    const texts = given.get(name) ?? [];
    texts.push(text);
    given.set(name, texts);
  };
  const followsValue = new Set(args.filter((_arg, at) => !/^-./.test(args[at - 1] ?? "")));
  for (const [key, flag] of Object.entries(flags)) {
    if (flag.laterValuesOf) continue;
    const later = Object.keys(flags).find((other) => flags[other]?.laterValuesOf === key);
    for (const name of [key, ...(flag.aliases ?? [])]) {
      for (const long of new Set([kebabCase(name), name])) {
        const isMain = long === kebabCase(key);
        // Other spellings are hidden, so only a command line that has one needs it.
        if (!isMain && !args.some((arg) => arg.startsWith(`--${long}`))) continue;
        const short = isMain && flag.short ? `-${flag.short}, ` : "";
        const option = new Option(`${short}--${long}${usageOf(flag)}`, isMain ? helpOf(flag) : "");
        parser.addOption(option.hideHelp(!isMain || !flag.description).conflicts(flag.conflicts ?? []));
        parser.on(`option:${long}`, (text?: string | null) => {
          note(name, text ?? "true");
          if (later && text && followsValue.has(text)) note(later, text);
        });
      }
    }
  }
  return given;
}

/** What a command line asks for. */
export type Work = ReturnType<Action["prepare"]>;

function configure(parser: Parser, command: Command, args: readonly string[], choose: (work: Work) => void): void {
  parser
    .description(command.description)
    .addHelpText("after", ["\nExamples:", ...command.examples.map((example) => `  ${example}`)].join("\n"));
  if ("commands" in command) {
    for (const child of command.commands)
      configure(parser.command(child.name, { hidden: child.isHidden }), child, args, choose);
    return;
  }
  if (command.operand) {
    const { usage, description, choices } = command.operand;
    const argument = new Argument(usage, description);
    parser.addArgument(choices ? argument.choices(choices) : argument);
  }
  const given = addFlags(parser, command, args);
  parser.action(() => choose(command.prepare(given, parser.args)));
}

/** The command that the leading words name. */
export function commandAt(root: Command, words: readonly string[]): Command {
  const child = "commands" in root ? root.commands.find(({ name }) => name === words[0]) : undefined;
  return child ? commandAt(child, words.slice(1)) : root;
}

/** Scripts written for Go programs say `--switch=true` and `-r=file`, which the parser does not take. */
function normalized(command: Command, args: readonly string[]): readonly string[] {
  if ("commands" in command) return args;
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  const rewritten = args.slice(0, end).flatMap((arg) => {
    const [, written, text = ""] = /^(--?[\w-]+)=(.*)$/s.exec(arg) ?? [];
    if (written === undefined) return [arg];
    const [key, flag] =
      Object.entries(command.flags).find(
        ([name, { short, aliases = [] }]) =>
          written === `-${short}` || [name, ...aliases].some((one) => `--${kebabCase(one)}` === kebabCase(written)),
      ) ?? [];
    if (!key || !flag) return [arg];
    if (flag.takes === "none" && /^(?:true|false)$/.test(text)) return text === "true" ? [written] : [];
    return written === `-${flag.short}` ? [`--${kebabCase(key)}=${text}`] : [arg];
  });
  return [...rewritten, ...args.slice(end)];
}

/**
 * Reads a command line, and starts nothing. Throws UsageError for a flag's value. For other mistakes, and for help
 * or the version, it prints and then throws a CommanderError.
 */
export function parseCommandLine(root: Group, args: readonly string[]): Work {
  let chosen: Work = () => {};
  const parser = new Parser(root.name)
    .version(VERSION, "-V, --version", "print the version number")
    .helpOption("-h, --help", "print this help")
    .helpCommand("help [command]", "print a command's help")
    .showSuggestionAfterError()
    .exitOverride();
  configure(parser, root, args, (work) => {
    chosen = work;
  });
  parser.parse(normalized(commandAt(root, args), args), { from: "user" });
  return chosen;
}
