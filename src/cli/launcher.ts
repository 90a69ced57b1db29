#!/usr/bin/env node
import { join } from "node:path";
import { loadBundle, tuneForShortRun } from "./load-bundle.ts";

const { start } = loadBundle(join(__dirname, "main.js")) as typeof import("./main.ts");
start({ loadBundle, tuneForShortRun });
