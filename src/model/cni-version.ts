/** The CNI versions that the written config can ask of runtimes. The plugin answers older ones too. */
export const CONFIG_VERSIONS = ["1.0.0", "1.1.0"] as const;
export type ConfigVersion = (typeof CONFIG_VERSIONS)[number];

/** 1.1.0 switches STATUS on, through which containerd 2 makes a node NotReady while its agent is away. */
export const DEFAULT_CONFIG_VERSION: ConfigVersion = "1.0.0";
