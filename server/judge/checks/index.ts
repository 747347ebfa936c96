import type { FactKind } from '../../../shared/facts/index.ts';
import { PLANS, type Plan } from '../../../shared/verdict.ts';
import type { Profile } from '../../profiles/profile.ts';
import type { Check } from '../check.ts';
import { SCOPES, type Scope } from '../evidence.ts';
import { gpuCount } from './gpu-count.ts';
import { gpuDriver } from './gpu-driver.ts';
import { gpuIdle } from './gpu-idle.ts';
import { ncclAllNodes } from './nccl-all-nodes.ts';
import { ncclNode } from './nccl-node.ts';
import { probe } from './probe.ts';
import { profileChosen } from './profile-chosen.ts';
import { rail } from './rail.ts';
import { rdmaCount } from './rdma-count.ts';
import { rdmaPort } from './rdma-port.ts';

/** Every check, each after those that it depends on. The profile's schema and docs/checks.md derive from this. */
export const CHECKS: readonly Check<FactKind>[] = [
  probe,
  gpuDriver,
  profileChosen,
  gpuCount,
  gpuIdle,
  rdmaCount,
  rdmaPort,
  ncclNode,
  rail,
  ncclAllNodes,
];

export const isRequired = (check: Check<FactKind>, profile: Profile): boolean => check.requiredBy?.(profile) ?? true;

export function checksIn(profile: Profile, scope: Scope, plan: Plan): Check<FactKind>[] {
  return CHECKS.filter(
    (check) =>
      isRequired(check, profile) &&
      SCOPES.indexOf(check.scope ?? 'probes') <= SCOPES.indexOf(scope) &&
      PLANS.indexOf(check.plan ?? 'quick') <= PLANS.indexOf(plan),
  );
}
