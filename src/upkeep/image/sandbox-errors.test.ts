import { expect, test } from "vitest";
import { showsCorruption } from "./sandbox-errors.ts";

test.for([
  ['error creating pod sandbox with name "k8s_a": Manifest does not match provided manifest digest sha256:12ab', true],
  ["error creating pod sandbox: layer not known", true],
  [`creating pod sandbox with name "k8s_a": invalid character '\\x00' looking for beginning of value`, true],
  [`creating pod sandbox with name "k8s_a": initializing source docker://p: invalid character '<' looking for`, false],
  ["failed to create containerd container: content digest sha256:12ab: not found", true],
  [
    'failed to get sandbox image "p": failed to resolve reference "p": invalid character \'<\' looking for beginning',
    false,
  ],
  ["failed to setup network for sandbox: cni plugin not initialized", false],
  ["failed to create shim task: no space left on device", false],
] as const)("%s", ([error, corrupt]) => {
  expect(showsCorruption(error)).toBe(corrupt);
});
