/** Users' text on one line, with no control character that a terminal or a CI log would act on. */
export function oneLine(text: string): string {
  if (!/[^ -~]/.test(text) || !/[\p{Cc}\p{Bidi_Control}]/u.test(text)) return text;
  return escapeControls(text.replace(/\s*\n\s*/g, " ").trim()).replace(/[\t\r]/g, asEscape);
}

export function counted(count: number, noun: string): string {
  return `${count} ${count === 1 ? noun : noun.replace(/(?<![aeiou])y$/, "ie").concat("s")}`;
}

function asEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** Writes as `\uXXXX` what a terminal would act on, except tabs and line ends. JSON text keeps its meaning. */
export function escapeControls(text: string): string {
  if (!/[^\n -~]/.test(text)) return text;
  return text.replace(/(?![\t\n\r])[\p{Cc}\p{Bidi_Control}]/gu, asEscape);
}

/** In powers of 1,000, as container tools show sizes. */
export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return power === 0 ? `${bytes} B` : `${(bytes / 1000 ** power).toFixed(1)} ${" kMGT"[power]}B`;
}
