import { printable } from "../model/text.ts";
import type { Path, Step, Trace } from "./report.ts";

const MAX_PATHS = 10;

export function formatTrace(trace: Trace): string {
  const { from, to, port, protocol, paths } = trace;
  // What is wrong comes first, so that a long list never hides it.
  const shown = paths.toSorted((left, right) => Number(left.allowed) - Number(right.allowed)).slice(0, MAX_PATHS);
  const headed = trace.steps.length > 0;
  const formatPath = (path: Path): string[] => [
    ...(headed ? ["", `  to ${path.to}`] : []),
    ...path.steps.flatMap(formatStep),
  ];
  return [
    `${from} → ${to}, ${port === undefined ? "ping" : `${port}/${protocol}`}`,
    "",
    ...trace.steps.flatMap(formatStep),
    ...shown.flatMap(formatPath),
    ...(paths.length > shown.length ? ["", `  and ${paths.length - shown.length} more; --json lists them all`] : []),
    "",
    ...trace.notes.map((note) => `Note: ${note}`),
    summary(trace),
  ]
    .map(printable)
    .join("\n");
}

function formatStep({ step, passes, text, nearestMiss: miss }: Step): string[] {
  const head = `  ${passes ? "pass" : "STOP"}  ${step.padEnd(7)}  `;
  const hint = miss && `${" ".repeat(head.length)}nearest miss: ${miss.policy}, ${step}[${miss.rule}], ${miss.text}`;
  return [`${head}${text}`, ...(hint ? [hint] : [])];
}

function summary({ verdict, paths }: Trace): string {
  if (verdict !== "partial") return verdict === "allowed" ? "Allowed." : "Denied.";
  return `Partly allowed: ${paths.filter((path) => path.allowed).length} of ${paths.length} paths work.`;
}
