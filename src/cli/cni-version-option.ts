import { Option } from "commander";
import { CONFIG_VERSIONS, DEFAULT_CONFIG_VERSION } from "../model/cni-version.ts";

export const cniVersionOption = (): Option =>
  new Option("--cni-version <version>", "what the CNI config asks of runtimes; 1.1.0 adds STATUS and GC")
    .choices(CONFIG_VERSIONS)
    .default(DEFAULT_CONFIG_VERSION);
