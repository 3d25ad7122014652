import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

/** A user's file as text: UTF-8, or what its byte order mark says. PowerShell's `>` writes UTF-16 with one. */
export const decodeText = (bytes: Uint8Array): string => legacyHookDecode(bytes);
