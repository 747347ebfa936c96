import { createHash } from 'node:crypto';
import type { Facts, Observed } from './facts/index.ts';
import type { KernelEvent } from './facts/kernel-log.ts';
import type { EventPattern } from './gen/gpugate/v1/agent.ts';

// What agent and server must agree on to follow a node's health.

export const POLLED_FACTS = ['gpus', 'rdma'] as const;

/** A stuck call is news each minute, for as long as that could change how it is judged. */
const MAX_STUCK_MINUTES = 3;

/** Changes when the parts' health or identity does, and not with their load, temperature or traffic. */
export function steadyDigestOf(kind: (typeof POLLED_FACTS)[number], { gpus, rdma }: Facts): string {
  const steady =
    kind === 'gpus'
      ? steadyPart(gpus, (value) => [
          value.driver,
          value.inforomCorrupted,
          value.gpus.map(({ pciAddress, uuid, vbios, lost, ecc, repairs, recoveryAction }) => {
            return [
              pciAddress,
              uuid,
              vbios,
              lost,
              ecc.sinceBoot.uncorrectable,
              ecc.sramThresholdExceeded,
              repairs,
              recoveryAction,
            ];
          }),
        ])
      : steadyPart(rdma, ({ ports }) =>
          ports.map(({ name, guid, firmware, state, rateGbps, bond }) => [
            name,
            guid,
            firmware,
            state,
            rateGbps,
            ...(bond ? [bond] : []),
          ]),
        );
  return digestOf(steady);
}

/** The rise in an hour past which an idle port's counter warns. NVSentinel allows as many symbol and receive errors. */
export const WATCHED_COUNTERS = {
  link_downed: 0,
  local_link_integrity_errors: 0,
  excessive_buffer_overrun_errors: 0,
  link_error_recovery: 10,
  symbol_error: 120,
  port_rcv_errors: 36_000,
};

/** The key of its digest in a heartbeat. It changes whenever a counter has risen by half of what it may. */
export const PORT_ERRORS = 'portErrors';

export const portErrorsDigestOf = ({ rdma }: Facts): string =>
  digestOf(
    rdma?.value?.ports.map(({ counters }) =>
      Object.entries(WATCHED_COUNTERS).map(([name, hourly]) =>
        Math.floor(Number(counters[name] ?? 0) / Math.max(1, hourly / 2)),
      ),
    ) ?? [],
  );

const digestOf = (value: unknown) => createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);

function steadyPart<T>(fact: Observed<T> | undefined, pick: (value: T) => unknown): unknown {
  if (fact?.value !== undefined) return pick(fact.value);
  return [fact?.error?.cause, Math.min(MAX_STUCK_MINUTES, Math.floor((fact?.error?.stuckMs ?? 0) / 60_000))];
}

/** The same for every repeat of an event in one boot. */
export const eventKeyOf = (bootId: string | null, { kind, code, pciAddress, level, topic }: KernelEvent): string =>
  [bootId, kind, code, pciAddress, level, topic].join();

export function fitsAny(patterns: readonly EventPattern[], { kind, code, level, topic }: KernelEvent): boolean {
  const allows = <T>(listed: readonly T[], value: T) => listed.length === 0 || listed.includes(value);
  return patterns.some(
    (each) =>
      each.kind === kind &&
      allows(each.codes, code ?? 0) &&
      allows(each.levels, level ?? '') &&
      allows(each.topics, topic ?? ''),
  );
}
