/** The engine's own copy of a string. Used as a key, it needs no hashing, and it holds on to no larger text. */
export function intern(text: string): string {
  // An ordinary object would get a new hidden class for each text, which slows the making of all others.
  const holder: Record<string, boolean> = Object.create(null);
  holder[text] = true;
  return Object.keys(holder)[0] ?? text;
}
