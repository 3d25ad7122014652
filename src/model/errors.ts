import type { CauseId, Problem } from "./causes/index.ts";

/** Bad usage or unreadable input: the command prints the message and exits with 2. */
export class UsageError extends Error {}

/** A failure whose cause is in the catalogue, so that whoever reports it can add the remedy. */
export class ProblemError extends Error {
  readonly problem: Problem;

  constructor(cause: CauseId, detail: string) {
    super(detail);
    this.problem = { cause, detail };
  }
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as "ENOENT". */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** Finds the catalogue's cause for an error from the kernel or the file system. */
export function asProblem(error: unknown): Problem {
  if (error instanceof ProblemError) return error.problem;
  const detail = errorMessage(error);
  switch (errorCode(error)) {
    case "EPERM":
    case "EACCES":
    case "EROFS":
      return { cause: "capability-missing", detail };
    case "EOPNOTSUPP":
    case "ENOTSUP":
    case "EPROTONOSUPPORT":
    case "EAFNOSUPPORT":
      return { cause: "kernel-feature-missing", detail };
    case "ENOSPC":
      return { cause: "disk-full", detail };
    default:
      return { cause: "reconcile-failed", detail };
  }
}

/** Something could not be read just now. That says nothing about whether it is valid. */
export class UnavailableError extends Error {}
