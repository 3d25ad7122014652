import { isNode, LineCounter, parseAllDocuments } from "yaml";
import { errorMessage } from "../../model/errors.ts";
import { decodeText } from "../decode-text.ts";
import { type FieldPath, isRecord } from "../resources/field.ts";

/** One object of a file, not yet narrowed. */
export interface ManifestDocument {
  readonly raw: unknown;
  /** The line of a field, or of the nearest thing around it that the file does hold. */
  lineOf(path: FieldPath): number;
}

export interface Complaint {
  readonly line: number;
  readonly message: string;
}

export interface ManifestContent {
  readonly documents: ManifestDocument[];
  readonly complaints: Complaint[];
}

/** Reads YAML or JSON into objects, with lists opened and empty documents left out. */
export function readDocuments(bytes: Buffer): ManifestContent {
  const text = decodeText(bytes);
  const { documents, complaints } = readJson(text) ?? readYaml(text);
  return { documents: documents.flatMap(openLists), complaints };
}

/** JSON is YAML too, but this is many times quicker. Lines are worked out only if somebody asks. */
function readJson(text: string): ManifestContent | undefined {
  let located: ManifestContent | undefined;
  const lineOf = (path: FieldPath): number => {
    located ??= readYaml(text);
    return located.documents[0]?.lineOf(path) ?? 1;
  };
  try {
    return { documents: [{ raw: JSON.parse(text), lineOf }], complaints: [] };
  } catch {
    return undefined;
  }
}

function readYaml(text: string): ManifestContent {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line || 1;
  const content: ManifestContent = { documents: [], complaints: [] };
  // Files joined with `cat` have byte order marks in the middle, and old Macs end lines with CR alone.
  const plain = text.replace(/\r\n?/g, "\n").replace(/^\uFEFF/gm, "");
  for (const document of parseAllDocuments(plain, {
    lineCounter,
    merge: true,
    prettyErrors: false,
    logLevel: "error",
  })) {
    const lineOf = (path: FieldPath): number => {
      const node = document.getIn(path, true);
      if (isNode(node) && node.range) return lineAt(node.range[0]);
      return path.length > 0 ? lineOf(path.slice(0, -1)) : lineAt(document.range[0]);
    };
    const [error] = document.errors;
    try {
      if (error) content.complaints.push({ line: lineAt(error.pos[0]), message: error.message });
      else content.documents.push({ raw: document.toJS({ maxAliasCount: 10_000 }), lineOf });
    } catch (failure) {
      content.complaints.push({ line: lineOf([]), message: errorMessage(failure) });
    }
  }
  return content;
}

function openLists(document: ManifestDocument): ManifestDocument[] {
  const { raw } = document;
  const open = (items: unknown[], prefix: FieldPath): ManifestDocument[] =>
    items.flatMap((item, index) =>
      openLists({ raw: item, lineOf: (path) => document.lineOf([...prefix, index, ...path]) }),
    );
  if (raw === null || raw === undefined) return [];
  if (Array.isArray(raw)) return open(raw, []);
  if (!isRecord(raw) || typeof raw.kind !== "string" || !/^[A-Za-z0-9]*List$/.test(raw.kind)) return [document];
  const items = raw.items ?? [];
  // A document with no kind is refused, so that a malformed list is not read as empty.
  if (!Array.isArray(items)) return [{ ...document, raw: items }];
  // The items of a PodList, as the API serves it, do not repeat their kind.
  const implied = raw.kind === "List" ? undefined : { kind: raw.kind.slice(0, -4), apiVersion: raw.apiVersion };
  return open(implied ? items.map((item) => (isRecord(item) ? { ...implied, ...item } : item)) : items, ["items"]);
}
