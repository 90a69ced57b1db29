import { oneLine } from "../values/plain-text.ts";

const FLUSH_AT_LENGTH = 64 * 1024;
const COLOURS = { red: 31, green: 32, yellow: 33, cyan: 36, bold: 1, dim: 2 } as const;
export type Colour = keyof typeof COLOURS;

/** Buffered text for standard output or standard error. It is coloured only on a terminal. */
export class Output {
  private buffer = "";
  private readonly isTerminal: boolean;
  private readonly isColoured: boolean;

  constructor(
    private readonly stream: { readonly isTTY?: boolean; write(text: string): unknown } = process.stdout,
    allowsColour = true,
  ) {
    this.isTerminal = stream.isTTY === true;
    this.isColoured = allowsColour && this.isTerminal && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  }

  write(text: string): void {
    this.buffer += text;
    if (this.buffer.length >= FLUSH_AT_LENGTH || this.isTerminal) this.flush();
  }

  line(text = ""): void {
    this.write(`${text}\n`);
  }

  flush(): void {
    if (this.buffer) this.stream.write(this.buffer);
    this.buffer = "";
  }

  /** Nothing more will be written. */
  end(): void {
    this.flush();
  }

  paint(colour: Colour, text: string): string {
    return this.isColoured ? `\u001b[${COLOURS[colour]}m${text}\u001b[0m` : text;
  }
}

export function printProblems(problems: readonly Error[]): void {
  for (const { message } of problems)
    process.stderr.write(
      `${message
        .split("\n")
        .map((line) => line.replace(/\S.*/s, oneLine))
        .join("\n")}\n`,
    );
}

export function printWarning(warning: string | undefined): void {
  if (warning) process.stderr.write(`keelson: warning: ${oneLine(warning)}\n`);
}

export function printNote(note: string): void {
  process.stderr.write(`keelson: ${oneLine(note)}\n`);
}
