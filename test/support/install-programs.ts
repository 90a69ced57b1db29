// Installs the programs that CI's tests use, one after another, and builds the release that some of them run.
import { PROGRAMS, program } from "./programs.ts";
import { buildRelease, hasRelease } from "./released.ts";

const FOR_RELEASES = ["actionlint", "buildah", "syft"];

for (const name of PROGRAMS) if (!FOR_RELEASES.includes(name)) program(name);
if (await hasRelease()) await buildRelease();
