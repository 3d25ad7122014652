import { errorMessage, UnavailableError } from "../model/errors.ts";
import type { ConfigMapReader } from "../model/node-config.ts";
import { hasStatus } from "./api-client.ts";
import { FieldError } from "./resources/field.ts";
import { CONFIG_MAPS } from "./resources/node-configs.ts";
import type { Source } from "./source.ts";

/** Reads each ConfigMap afresh. A failure that a retry may cure is an `UnavailableError`. */
export function configMapReader(source: Pick<Source, "refresh">): ConfigMapReader {
  return (namespace, name) =>
    source.refresh(CONFIG_MAPS, `${namespace}/${name}`).catch((error: unknown) => {
      if (error instanceof FieldError || hasStatus(error, 400, 403)) throw error;
      throw new UnavailableError(`ConfigMap ${namespace}/${name} cannot be read: ${errorMessage(error)}`);
    });
}
