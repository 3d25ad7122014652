import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CrashWatch } from "./crash-watch.ts";

function collected(record: string, now?: () => number): CrashWatch {
  const directory = mkdtempSync(join(tmpdir(), "crash-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, "crash"), record);
  const watch = new CrashWatch(directory, now);
  watch.collect();
  return watch;
}

test("a crash is a problem for ten minutes", () => {
  let now = 0;
  const watch = collected('{"version":1,"release":"7"}\n0000000000000006 0000000000000000\n', () => now);
  now = 599_000;
  watch.collect();
  expect(watch.problems()).toEqual([{ cause: "agent-crashed", detail: expect.stringContaining("of SIGABRT at") }]);
  now = 601_000;
  expect(watch.problems()).toEqual([]);
});

test.for([
  ["empty, as on a full disk", ""],
  ["cut short", '{"version":1,"release":"7"}\n00000000'],
  ["garbled", "{version}\n0000000000000006 0000000000000000\n"],
  ["of a later version", '{"version":2,"release":"7"}\n0000000000000006 0000000000000000\n'],
])("a record that is %s still shows a crash, and no more", ([, record]) => {
  expect(collected(record).problems()[0].detail).toMatch(/^An agent died in native code at \d{4}-/);
});
