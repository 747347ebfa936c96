# yaml-language-server: $schema=profile.schema.json
# H800 nodes on RoCE, with separate compute, storage and management networks. Change the names to your own.
name: roce-three-networks
extends: h800-sxm

rdma:
  linkLayer: Ethernet
  mtuBytes: 4096
  write:
    maxLatencyUs: 2
roce:
  priority: 3
  trust: dscp
  ecn: true
  maxRetransmitShare: 0.00001

networks:
  compute: { interface: 'rdma*', count: 8, mtuBytes: 9000 }
  storage: { interface: bond1, bondMembers: 2, mtuBytes: 9000, maxLatencyUs: 50 }
  management: { interface: bond0.100, bondMembers: 2, vlan: 100, route: default, maxLatencyUs: 1000 }

nccl:
  allNodes:
    maxP99Us: 5000

host:
  governor: performance
  clockSynced: true

sources:
  rdma.mtuBytes: The largest RDMA MTU, which an interface MTU of 9000 allows
  rdma.write.maxLatencyUs: An example of a contract's terms
  roce: An example of a contract's terms
  networks: An example of a contract's terms
  nccl.allNodes.maxP99Us: An example of a contract's terms
  host: An example of a contract's terms
