/** The nft of each Debian release, unpacked into the user's cache with the libraries that it was built for. */
import { mkdirSync, readdirSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder, ensureCached } from "./cache.ts";
import { bootstrap } from "./debian.ts";

export const NFT_SUITES = ["bullseye", "bookworm", "trixie", "sid"] as const;
type Suite = (typeof NFT_SUITES)[number];

const OPTIONS = ["--variant=extract", "--include=nftables"];
/** Before bookworm, /lib is not /usr/lib. */
const FINISH = `cd "$root"; mkdir ../lib; cp usr/sbin/nft ..
  find usr/lib/*-linux-gnu lib/*-linux-gnu -maxdepth 1 -name '*.so*' -exec cp -fL {} ../lib \\; 2>/dev/null || true`;

const folderOf = (suite: Suite): string => cacheFolder(`nft-${suite}`, [OPTIONS, FINISH]);

export function ensureNftVersions(): void {
  for (const suite of NFT_SUITES) {
    ensureCached(folderOf(suite), (folder) => {
      const root = join(folder, "root");
      mkdirSync(root);
      bootstrap({ suite, root, options: OPTIONS, finish: FINISH });
      rmdirSync(root);
    });
  }
}

/** The start of a command line that runs that release's nft. */
export function nftOf(suite: Suite): string[] {
  const libraries = join(folderOf(suite), "lib");
  const loader = readdirSync(libraries).find((name) => name.startsWith("ld-linux")) ?? "ld.so";
  return [join(libraries, loader), "--library-path", libraries, join(folderOf(suite), "nft")];
}
