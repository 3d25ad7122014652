import { expect, test } from "vitest";
import { tunnelMac } from "../datapath/node/tunnel.ts";
import { attachmentId, decodeAlias, encodeAlias } from "./identity.ts";

// Running pods and peers of other releases depend on these exact values.
test("link names, aliases and tunnel MACs keep their released form", () => {
  const id = attachmentId("abc", "eth0");
  expect(id).toBe("hfv538f587a2365");
  expect(tunnelMac(["fd00::/64", "10.244.1.0/24"])).toBe("0e:4f:ad:f0:23:dc");
  expect(decodeAlias(id, "holdfast/1 10.244.1.2,fd00::2 0a1b2c3d - shop/web a-later-word")).toEqual({
    ...{ id, addresses: ["10.244.1.2", "fd00::2"], network: "0a1b2c3d" },
    ...{ podUid: "", namespace: "shop", podName: "web" },
  });
  expect(decodeAlias(id, "uplink to the core")).toBeUndefined();
});

test("the longest names still leave an alias that holds the addresses and the UID", () => {
  const addresses = ["255.255.255.255", Array(8).fill("ffff").join(":")];
  const attachment = {
    id: "hfv0",
    addresses,
    network: "0a1b2c3d",
    podUid: "u".repeat(64),
    namespace: "n".repeat(63),
    podName: "p".repeat(253),
  };
  expect(encodeAlias(attachment).length).toBeLessThanOrEqual(255);
  expect(decodeAlias("hfv0", encodeAlias(attachment))).toEqual({ ...attachment, podName: "" });
});
