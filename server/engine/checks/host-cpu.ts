import { z } from 'zod';
import { unjudged, unreadable } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { needsRdma } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

/** Turbo bins differ a little between cores. */
const CAPPED_SHARE = 0.8;

const limits = defineLimits('host', {
  governor: z
    .string()
    .min(1)
    .optional()
    .describe('The CPU frequency governor. Without it, a node with fabric ports warns of any but performance'),
  minCpuMHz: z.number().min(100).max(10_000).optional().describe("The least ceiling on a core's frequency"),
  maxWakeLatencyUs: z.number().min(0).optional().describe('Of the deepest idle state that is enabled'),
});

const cpuCodes = defineCodes({
  'host.governor': {
    meaning: 'The CPU frequency governor saves power, which slows RDMA and kernel launches',
    remedy: 'Run `cpupower frequency-set -g performance` at boot, or choose the performance profile in the BIOS.',
  },
  'host.cpu-frequency': {
    meaning: "The CPUs' frequency is capped",
    remedy: "Raise scaling_max_freq, and check the BIOS's power cap and the cooling.",
  },
  'host.c-states': {
    meaning: 'Deep idle states are on, which adds to latency',
    remedy: 'Turn them off with `cpupower idle-set -D`, or in the BIOS.',
  },
  'host.hybrid-cores': {
    meaning: 'The CPU mixes fast and efficient cores, so figures depend on where a process lands',
    remedy: 'Bind jobs to the cores in /sys/devices/cpu_core/cpus, or turn the efficient cores off in the BIOS.',
  },
});

export const hostCpu = defineCheck({
  id: 'host.cpu',
  summary: 'Power saving does not hold the CPUs back.',
  needs: ['host'],
  dependsOn: [],
  limits: [limits],
  codes: [cpuCodes],
  withoutFacts: (profile, why) => Object.keys(limits.shape).map((key) => unjudged(profile, `host.${key}`, why)),
  judge({ facts: { host }, profile }) {
    const { governors, limitMHz, maxMHz, wakeLatencyUs, hybrid } = host.cpu;
    const { governor, minCpuMHz, maxWakeLatencyUs } = limits.of(profile);
    const severity = (key: string, stated: unknown) =>
      stated === undefined ? 'warn' : severityOf(profile, `host.${key}`);
    const wanted = governor ?? (needsRdma(profile) ? 'performance' : null);
    const observed = governors.filter((each) => each !== wanted).join(', ');
    const leastMHz = minCpuMHz ?? Math.round(CAPPED_SHARE * (maxMHz ?? 0));

    return [
      outcome([
        // The firmware or the hypervisor then manages them, and may well be saving power.
        governors.length === 0 && unjudged(profile, 'host.governor', 'the kernel shows no CPU governor'),
        wakeLatencyUs === null && unjudged(profile, 'host.maxWakeLatencyUs', 'the kernel shows no idle states'),
        wanted &&
          observed &&
          cpuCodes.at(severity('governor', governor), 'host.governor', {
            observed,
            expected: wanted,
            message: `the governor is ${observed}, not ${wanted}`,
          }),
        limitMHz === null
          ? minCpuMHz && unreadable("the CPUs' frequency")
          : limitMHz < leastMHz &&
            cpuCodes.at(severity('minCpuMHz', minCpuMHz), 'host.cpu-frequency', {
              observed: limitMHz,
              expected: leastMHz,
              unit: 'MHz',
              message: `a core is held to ${limitMHz} MHz`,
            }),
        maxWakeLatencyUs !== undefined &&
          wakeLatencyUs !== null &&
          wakeLatencyUs > maxWakeLatencyUs &&
          cpuCodes.at(severity('maxWakeLatencyUs', maxWakeLatencyUs), 'host.c-states', {
            observed: wakeLatencyUs,
            expected: maxWakeLatencyUs,
            unit: 'us',
            message: `an idle state that takes ${wakeLatencyUs} us to wake from is on`,
          }),
        hybrid && cpuCodes.warn('host.hybrid-cores', { message: 'the CPU has both fast and efficient cores' }),
      ]),
    ];
  },
});
