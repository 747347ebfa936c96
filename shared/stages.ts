const STAGE_NAMES: Record<string, string> = {
  waiting: 'waiting until the nodes are free',
  probe: 'probing',
  'host-memory': "the hosts' memory",
  storage: 'storage, from each node',
  'storage-together': 'storage, from all nodes',
  site: "the site's own benchmarks",
  training: 'training on each node',
  'training-again': 'training again with a suspect',
  'training-together': 'training on several nodes',
  scale: 'NCCL in groups',
  gpu: 'testing each GPU',
  dcgm: "DCGM's diagnostics",
  loopback: 'each port in loopback',
  incast: 'many senders to one port',
  'burn-in': 'burning in',
  node: 'NCCL within each node',
  pairs: 'measuring pairs',
  retest: 'retesting suspects',
  'all-nodes': 'NCCL over all nodes',
  draining: 'waiting for jobs to end',
  testing: 'testing a batch',
  closing: 'reading the error counters again',
};

/** In a user's words. */
export const stageText = (stage: string): string => STAGE_NAMES[stage] ?? stage;
