/** A virtual node's container runtime, configured as little as a kubelet needs. */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PAUSE_IMAGE } from "../../cluster/harness/images.ts";
import type { VirtualMachine } from "./virtual-machine.ts";

const CRIO = process.env.VM_CRIO;

export const RUNTIME = CRIO
  ? { unit: "crio", socket: "/run/crio/crio.sock" }
  : { unit: "containerd", socket: "/run/containerd/containerd.sock" };

/** The name in every test image's reference. It resolves to nothing, so only a mirror can serve it. */
const REGISTRY = "holdfast.invalid";

export async function startRuntime(node: VirtualMachine, mirror: string): Promise<void> {
  if (CRIO) configureCrio(node, CRIO, mirror);
  else configureContainerd(node, mirror);
  await node.exec(["systemctl", "--quiet", "enable", "--now", RUNTIME.unit]);
}

/** Debian's own file stays, with the folder that it names for CNI plugins. */
function configureContainerd(node: VirtualMachine, mirror: string): void {
  const path = "/etc/containerd/config.toml";
  const cri = '[plugins."io.containerd.grpc.v1.cri"';
  const additions = [
    ...[`${cri}.registry]`, 'config_path = "/etc/containerd/hosts"'],
    ...[`${cri}.containerd.runtimes.runc]`, 'runtime_type = "io.containerd.runc.v2"'],
    ...[`${cri}.containerd.runtimes.runc.options]`, "SystemdCgroup = true"],
  ];
  const config = node.readFile(path).replace(`${cri}]`, `$&\nsandbox_image = "${PAUSE_IMAGE}"`);
  node.writeFile(path, `${config}\n${additions.join("\n")}\n`);
  node.writeFile(`/etc/containerd/hosts/${REGISTRY}/hosts.toml`, `server = "${mirror}"\n[host."${mirror}"]\n`);
}

function configureCrio(node: VirtualMachine, program: string, mirror: string): void {
  const write = (path: string, ...lines: string[]): void => node.writeFile(path, `${lines.join("\n")}\n`);
  node.writeFile("/usr/bin/crio", readFileSync(program), 0o755);
  node.writeFile("/usr/bin/pinns", readFileSync(join(dirname(program), "pinns")), 0o755);
  write(
    "/etc/crio/crio.conf.d/10-tests.conf",
    ...["[crio.image]", `pause_image = "${PAUSE_IMAGE}"`, 'signature_policy = "/etc/containers/policy.json"'],
  );
  write(
    "/etc/containers/registries.conf.d/tests.conf",
    ...["[[registry]]", `prefix = "${REGISTRY}"`, `location = "${new URL(mirror).host}"`, "insecure = true"],
  );
  write(
    "/etc/systemd/system/crio.service",
    ...["[Unit]", "After=network.target", "Before=kubelet.service"],
    ...["[Service]", "Type=notify", "ExecStart=/usr/bin/crio", "Restart=on-failure", "TimeoutStartSec=0"],
    ...["[Install]", "WantedBy=multi-user.target"],
  );
  node.importCommand = "podman load --quiet";
}
