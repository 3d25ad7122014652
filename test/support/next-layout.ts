import { dirname } from "node:path";
import { buildVariant } from "./variant-build.ts";

/** How the names of that build's sets end. */
export const NEXT_LAYOUT = "_v987";

/** Builds the product with another nftables layout version. Gives the folder. */
export async function buildNextLayout(): Promise<string> {
  const raise = (source: string): string => source.replace(/(LAYOUT_VERSION = )\d+/, "$1987");
  return dirname(await buildVariant(/nftables\/ruleset\.ts$/, raise));
}
