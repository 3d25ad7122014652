import { expect, test } from "vitest";
import { NODES } from "../cluster/resources/index.ts";
import { NodeView } from "./node-view.ts";

test("a running node that loses its subnet keeps its pods' range, and routes no peer inside it", () => {
  const nodes = new Map();
  let changed;
  const watch = (resource, listener) => {
    changed = listener;
    return resource === NODES ? nodes : new Map();
  };
  const view = new NodeView({ watch }, { nodeName: "wide" }, () => undefined);
  const add = (name, subnet) => {
    const addresses = { internalAddresses: [`192.0.2.${nodes.size + 1}`], externalAddresses: [] };
    nodes.set(name, { name, podCidrs: [subnet], labels: {}, annotations: {}, created: 0, ...addresses });
    changed();
    return view.current();
  };
  const { local } = add("wide", "10.244.0.0/16");
  add("b", "10.244.1.0/24");
  add("c", "10.244.2.0/24");
  expect(add("outside", "10.245.0.0/24")).toMatchObject({
    local,
    peers: [{ name: "outside" }],
    problems: [{ cause: "subnet-mismatch", scope: "node" }],
  });
});
