import { chooseProfile } from '../../server/profiles/choose.ts';
import { needsRdma } from '../../server/profiles/hardware.ts';
import type { Profile } from '../../server/profiles/profile.ts';
import { resolveProfile } from '../../server/profiles/resolve.ts';
import { freezeSpec } from '../../server/runs/spec.ts';
import type { Facts } from '../../shared/facts/index.ts';
import { objectSource } from '../../shared/yaml-file.ts';

const RDMA_SHARE = 0.85;
/** Any working gigabit link reaches this. */
const TCP_GBPS = 0.5;

/** Tests what this machine has: its GPUs' own profile, its fastest RDMA ports, or else TCP. */
export function profileForPair(facts: Facts): Profile {
  const { candidates } = freezeSpec({ nodes: [], plan: 'quick', scope: 'probes', profile: null });
  const chosen = chooseProfile(facts, candidates);
  // A port that has a link and waits for a subnet manager is meant to work, and the run will say why it does not.
  const linked = (facts.rdma?.value?.ports ?? []).filter(({ physicalState }) => physicalState === 'LinkUp');
  const fastestGbps = Math.max(...linked.map(({ rateGbps }) => rateGbps ?? 0));
  const ports = linked.filter(({ rateGbps }) => rateGbps === fastestGbps).length;
  const rdma = { ports: Math.min(ports, facts.gpus?.value?.gpus.length || ports), write: { minShare: RDMA_SHARE } };

  const base = chosen.name ? { extends: chosen.name } : { gpus: { count: 0 } };
  const network = needsRdma(chosen) ? {} : ports > 0 ? { rdma } : { tcp: { minGbps: TCP_GBPS } };
  return resolveProfile(objectSource({ name: 'pair', ...base, ...network }, 'pair'));
}
