import type { RdmaPort } from '../../../shared/facts/rdma.ts';

/** One GPU's way to the fabric. */
export interface Way {
  gpuAddress: string;
  /** It leaves the port's PCIe switch though a nearer GPU need not, so neither GPUDirect nor the line rate is expected. */
  isDetour: boolean;
}

export interface Rail {
  rail: number;
  /** A port, or a bond. Null where the node lacks it. */
  port: RdmaPort | null;
  /** The nearest first. A GPU may be on several rails. */
  ways: Way[];
  /** Another port that fits just as well, so that this choice is a guess. */
  rival?: string;
}

export interface FarEnd {
  leaf: string;
  /** Known only where the cable was seen. */
  switchPort?: string;
}

/** How a node is built. Nothing else assumes a number of GPUs or of links. */
export interface NodeLayout {
  /** In PCI order. */
  gpuAddresses: string[];
  rails: Rail[];
  /** By rail. A node with no rail has one, for its IP network. */
  farEnds: (FarEnd | undefined)[];
  /** The part of an NVLink rack that it is in. */
  clique: string | null;
}

/** What a node shows by itself, under no profile. Nodes of one model are held to what most of them have. */
export interface Equipment {
  deviceId: string;
  gpus: number;
  /** Null where it cannot be told which ports are the fabric. */
  ports: number | null;
  rateGbps: number | null;
  /** A like port is down, and may be a spare or a fault. Only other nodes can tell. */
  hasDoubtfulPort?: boolean;
  /** Some of those ports are down, slow or missing, so it has not been seen to have them all. */
  isShort?: boolean;
  /** Bonds, EFA, or ports over 400 Gb/s: nothing published shows that NCCL fills one such link. */
  isHardToFill?: boolean;
  clique?: string;
}
