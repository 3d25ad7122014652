import { expect, test } from "vitest";
import { planHostPorts } from "./plan.ts";

const port = (hostPort, hostAddress = undefined) => ({ protocol: "tcp", hostPort, containerPort: 80, hostAddress });
const attachment = (name, more = {}) => ({
  id: `hf${name}`,
  addresses: ["10.244.0.2"],
  namespace: "default",
  podName: name,
  podUid: `uid-${name}`,
  ...more,
});
const pod = (name, hostPorts, more = {}) => ({
  namespace: "default",
  name,
  uid: `uid-${name}`,
  created: 0,
  hostPorts,
  ...more,
});
const served = (attachments, pods) => planHostPorts(attachments, pods).mappings.map(({ hostPort }) => hostPort);

test("the runtime's ports replace the Pod's, which apply only when it gives none", () => {
  expect(served([attachment("a", { hostPorts: [port(1)] })], [pod("a", [port(2)])])).toEqual([1]);
  expect(served([attachment("a")], [pod("a", [port(2)])])).toEqual([2]);
});

test("a Pod of the same name and another UID lends no ports", () => {
  expect(served([attachment("a")], [pod("a", [port(2)], { uid: "successor" })])).toEqual([]);
});

test("an attachment that lost its pod's name finds the Pod by UID", () => {
  expect(served([attachment("a", { podName: "" })], [pod("a", [port(2)])])).toEqual([2]);
});

test("a wildcard host address covers only its own family", () => {
  const both = attachment("a", { addresses: ["10.244.0.2", "fd00::2"], hostPorts: [port(1, "::")] });
  expect(planHostPorts([both], []).mappings).toEqual([
    { hostAddress: undefined, protocol: "tcp", hostPort: 1, backend: { address: "fd00::2", port: 80 } },
  ]);
});

test("of two pods that want one port the older has it, and the other is reported", () => {
  const attachments = [attachment("a"), attachment("b", { addresses: ["10.244.0.3"] })];
  const { mappings, problems } = planHostPorts(attachments, [
    pod("a", [port(1)], { created: 2 }),
    pod("b", [port(1)], { created: 1 }),
  ]);
  expect(mappings.map(({ backend }) => backend.address)).toEqual(["10.244.0.3"]);
  expect(problems).toEqual([
    {
      cause: "address-conflict",
      scope: "node",
      detail: "Host port 1/tcp of pod default/a belongs to pod default/b in IPv4",
    },
  ]);
});

test("a port on a loopback address is reported, and the pod's other ports are served", () => {
  const plan = planHostPorts([attachment("a", { hostPorts: [port(1, "127.0.0.1"), port(2)] })], []);
  expect(plan).toMatchObject({ mappings: [{ hostPort: 2 }], problems: [{ cause: "loopback-host-port" }] });
});
