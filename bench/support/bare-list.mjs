// The floor of start-up: a process that lists one resource and parses the reply. Arguments: URL, CA file, token.
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { json } from "node:stream/consumers";

const [url, ca, token] = process.argv.slice(2);
get(url, { ca: readFileSync(ca), headers: { authorization: `Bearer ${token}` } }, async (reply) => {
  console.log((await json(reply)).items.length);
});
