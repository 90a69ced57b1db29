import { oneLine } from "../values/plain-text.ts";
import { LOG_LEVELS, type LogLevel } from "./protocol.ts";

export type Log = Readonly<Record<LogLevel, (line: string) => void>>;

/** Plain lines on standard output, of this level and above. */
export function createLog(least: LogLevel): Log {
  const at = (level: LogLevel): Log[LogLevel] =>
    LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(least)
      ? () => {}
      : (line) => void process.stdout.write(`${oneLine(line)}\n`);
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}
