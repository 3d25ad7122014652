// Runs the quick tests on the newest long-term line of Node.js, whichever one is installed.
import { spawnSync } from "node:child_process";
import { delimiter, join } from "node:path";
import { condaBin, ensureFromCondaForge } from "./conda-forge.ts";

const LINE = process.env.NODE_LINE ?? "26";
const NAME = `nodejs-${LINE}`;

ensureFromCondaForge(NAME, [`nodejs=${LINE}`], `run \`npm test\` under Node.js ${LINE}`);
const { status } = spawnSync(
  join(condaBin(NAME), "node"),
  ["scripts/run.mjs", "test", "quick", ...process.argv.slice(2)],
  {
    stdio: "inherit",
    env: { ...process.env, NODE_LINE: LINE, PATH: `${condaBin(NAME)}${delimiter}${process.env.PATH}` },
  },
);
process.exitCode = status ?? 1;
