import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { basename } from "node:path";
import { GiveUp } from "./wait.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface RunOptions {
  readonly env?: Environment;
  readonly cwd?: string;
  readonly input?: string;
  readonly timeoutMs?: number;
}

export interface RunResult {
  /** Null when a signal ended it. */
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Everything that tests talk to is on loopback, so no proxy applies. */
function environment(extra: Environment | undefined): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(https?_proxy|all_proxy|kubernetes_service_.*)$/i.test(name),
  );
  return { ...Object.fromEntries(inherited), ...extra };
}

const live = new Set<ChildProcess>();

/** Each child leads a process group, so that a signal reaches what it started too. */
function signalGroup(child: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (child.pid) process.kill(-child.pid, signal);
  } catch {
    // It has ended already.
  }
}

process.on("exit", () => {
  for (const child of live) signalGroup(child, "SIGKILL");
});
// npm passes on a Ctrl-C that has already arrived, and the second must not cut the cleanup short.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => process.exit(130));

/** Runs a program to its end. Never blocks the event loop, which may be carrying the API server's webhook calls. */
export function run(command: string, args: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { cwd: options.cwd, env: environment(options.env), detached: true });
    live.add(child);
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (text: string) => {
        output[stream] += text;
      });
    }
    const timer = setTimeout(() => signalGroup(child, "SIGKILL"), options.timeoutMs ?? 300_000);
    child.stdin.on("error", () => {}).end(options.input);
    child.on("error", reject).on("close", (code) => {
      clearTimeout(timer);
      live.delete(child);
      resolve({ code, ...output });
    });
  });
}

/** Runs a program and gives its standard output. Rejects unless it exits 0. */
export async function output(command: string, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0) throw new Error(`${basename(command)} ${args.join(" ")} exited ${code}: ${stderr || stdout}`);
  return stdout;
}

/** A program that runs until it is stopped, with its output in a file. It ends with this process at the latest. */
export class Daemon {
  /** The exit code, or null after a signal. */
  readonly exited: Promise<number | null>;
  private readonly child: ChildProcess;

  constructor(
    private readonly command: string,
    args: readonly string[],
    readonly logFile: string,
    env?: Environment,
  ) {
    const log = openSync(logFile, "a");
    this.child = spawn(command, args, { stdio: ["ignore", log, log], env: environment(env), detached: true });
    closeSync(log);
    live.add(this.child);
    this.exited = new Promise<number | null>((resolve) => {
      this.child.on("exit", resolve).on("error", () => resolve(127));
    }).finally(() => live.delete(this.child));
  }

  get pid(): number {
    return this.child.pid ?? 0;
  }

  get running(): boolean {
    return live.has(this.child);
  }

  /** A mark to give `log` later. */
  get logSize(): number {
    return statSync(this.logFile).size;
  }

  log(fromByte = 0): string {
    const buffer = Buffer.alloc(Math.max(0, this.logSize - fromByte));
    const file = openSync(this.logFile, "r");
    readSync(file, buffer, 0, buffer.length, fromByte);
    closeSync(file);
    return buffer.toString("utf8");
  }

  /** For use in a `waitUntil` probe: ends the wait, with the log's last lines, if the program has died. */
  assertRunning(): void {
    if (!this.running) throw new GiveUp(`${basename(this.command)} has exited:\n${this.log().slice(-3000)}`);
  }

  signal(signal: NodeJS.Signals): void {
    if (this.running) signalGroup(this.child, signal);
  }

  /** Signals it, waits for its end and gives the exit code. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null> {
    this.signal(signal);
    const timer = setTimeout(() => this.signal("SIGKILL"), 30_000);
    return this.exited.finally(() => clearTimeout(timer));
  }
}

const handedOut = new Set<number>();
let isOwnPort = (_port: number): boolean => true;

/** For one of several processes: no other is then handed a port that this one has yet to bind. */
export function sharePorts(index: number, count: number): void {
  isOwnPort = (port) => port % count === index;
}

/** A free loopback port, below the range that the kernel gives to outgoing connections. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = 12_000 + Math.floor(Math.random() * 18_000);
    if (handedOut.has(port) || !isOwnPort(port)) continue;
    const free = await new Promise<boolean>((resolve) => {
      const server = createServer().on("error", () => resolve(false));
      server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
    });
    handedOut.add(port);
    if (free) return port;
  }
}
