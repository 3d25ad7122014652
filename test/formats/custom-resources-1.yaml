# Custom resources as version 1 stores them. Never edit these: a new version gets a file of its own.
apiVersion: holdfast.dev/v1alpha1
kind: NodeConfig
metadata: { name: workers }
spec:
  nodeSelector:
    matchLabels: { pool: workers }
    matchExpressions: [{ key: spot, operator: DoesNotExist }]
  maxUnavailable: 10%
  healthTimeout: 90s
  files:
    - { path: /var/lib/kubelet/config.yaml, content: "maxPods: 77\n", mode: "0640", restart: kubelet.service }
    - { path: /etc/site/boot.conf, configMapRef: { namespace: ops, name: boot, key: conf }, reboot: true }
status:
  observedGeneration: 1
  revision: 8aa0ef1de2f0
  nodes: 3
  updated: 1
  unavailable: 0
  degraded: 1
  haltedBy:
    { revision: 8aa0ef1de2f0, node: w2, nodeUid: 6f1c2b9e-0d57-4c1b-9a52-3e8f7d6c5b4a, reason: kubelet is failed }
  conditions:
    - type: Degraded
      status: "True"
      reason: RolledBack
      message: "Node w2 rolled back: kubelet is failed"
      observedGeneration: 1
      lastTransitionTime: "2026-12-01T10:00:00Z"
---
apiVersion: network.openshift.io/v1
kind: ClusterNetwork
metadata: { name: default }
clusterNetworks: [{ CIDR: 10.128.0.0/14, hostSubnetLength: 9 }]
network: 10.128.0.0/14
hostsubnetlength: 9
serviceNetwork: 172.30.0.0/16
pluginName: redhat/openshift-ovs-multitenant
vxlanPort: 4789
mtu: 1400
---
apiVersion: network.openshift.io/v1
kind: HostSubnet
metadata:
  name: w2
  annotations: { pod.network.openshift.io/node-uid: 6f1c2b9e-0d57-4c1b-9a52-3e8f7d6c5b4a }
host: w2
hostIP: 192.0.2.2
subnet: 10.128.2.0/23
---
apiVersion: network.openshift.io/v1
kind: NetNamespace
metadata:
  name: shop
  annotations:
    netnamespace.network.openshift.io/multicast-enabled: "true"
    holdfast.dev/namespace-uid: 0a9b8c7d-6e5f-4a3b-8c2d-1e0f9a8b7c6d
netname: shop
netid: 4711
