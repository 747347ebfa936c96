import { layoutOf } from '../kit/layout.ts';
import { gpuName } from '../kit/parts.ts';
import type { Cohort } from '../model/check.ts';
import { defineCheck } from '../model/check.ts';
import { isRack, nvlinkLimits } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';

const codes = defineCodes({
  'imex.daemon': {
    meaning:
      'IMEX is not ready, so no job can use NVLink to another tray. It fails a tray only if it is ready on others of the rack',
    remedy: 'Start nvidia-imex, with every tray of the rack in /etc/nvidia-imex/nodes_config.cfg.',
    ifShared: 'set-up',
  },
  'imex.channel': {
    meaning: 'There is no IMEX channel, so NCCL stops with "MNNVL is available but not working"',
    remedy: 'Make /dev/nvidia-caps-imex-channels/channel0, or load the driver with NVreg_CreateImexChannel0=1.',
    ifShared: 'set-up',
  },
  'imex.domain': {
    meaning: 'IMEX does not reach every tray of the rack. Any tray may be the cause, so it only warns',
    remedy: 'Run `nvidia-imex-ctl -N`, and see to the trays that are not READY.',
  },
  'nvlink.clique': {
    meaning: "A GPU is in no clique of an NVLink rack, or in another than the tray's other GPUs",
    remedy: "Check the rack's NVLink partitions in its switches' manager, and reboot the tray.",
    ifShared: 'set-up',
  },
});

const isReady = (cohort: Cohort, node: string) => cohort.factsOf(node).imex?.value?.daemon === 'READY';

const workingCliquesOf = (cohort: Cohort) =>
  new Set(cohort.nodes.filter((node) => isReady(cohort, node)).map((node) => layoutOf(cohort, node).clique));

export const imex = defineCheck({
  id: 'imex',
  summary: "In an NVLink rack, the tray's GPUs are in one clique, and IMEX is ready and has a channel.",
  scope: 'fleet',
  needs: ['gpus', 'imex'],
  inspects: [],
  dependsOn: ['gpu.fabric'],
  limits: [],
  codes: [codes],
  requiredBy: isRack,
  retracts: (_, { profile }) => nvlinkLimits.of(profile).rack === false,
  judge({ node, facts, cohort }) {
    const { daemon, domain, channels } = facts.imex;
    const { clique } = layoutOf(cohort, node);
    const stray = facts.gpus.gpus.find(({ fabric }) => fabric.clique !== clique);
    const works = cohort.memo(workingCliquesOf).has(clique);
    const fault =
      (!clique && codes.error('nvlink.clique', { message: 'its GPUs are in no clique' })) ||
      (stray &&
        codes.fail('nvlink.clique', {
          part: gpuName(stray),
          message: `${gpuName(stray)} is not in the tray's clique`,
        })) ||
      (!isReady(cohort, node) &&
        codes.at(works ? 'fail' : 'error', 'imex.daemon', { message: `IMEX is not ready: ${daemon}` })) ||
      (channels.length === 0 && codes.error('imex.channel', { message: 'there is no IMEX channel' }));
    return [
      outcome([
        fault ||
          (domain !== 'UP' &&
            codes.warn('imex.domain', { message: `the rack's IMEX domain is ${domain ?? 'unknown'}` })),
      ]),
    ];
  },
});
