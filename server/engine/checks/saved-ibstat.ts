import { portCodes, savedCodes } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { needsRdma } from '../model/hardware.ts';
import { outcome } from '../model/outcome.ts';

export const savedIbstat = defineCheck({
  id: 'saved.ibstat',
  summary:
    'ibstat finished, and no port waits for a subnet manager. Without a profile, a port that is down may be unused, and only warns.',
  savedOnly: true,
  needs: ['ibstat'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes, portCodes],
  judge({ facts: { ibstat }, profile }) {
    const panic = ibstat.errors.find((line) => line.includes('ibpanic'));
    // With a profile, the checks of a live node judge the fabric ports.
    const ports = needsRdma(profile) ? [] : ibstat.ports;
    return [
      outcome([
        panic
          ? savedCodes.fail('saved.failed', { message: `ibstat could not read an adapter: ${panic}` })
          : ibstat.truncated && savedCodes.error('saved.cut-off', { message: 'ibstat stops in the middle of a port' }),
        ...ports.map(({ device, port, state, physicalState }) => {
          const part = `${device ?? 'port'}:${port}`;
          const details = { part, message: `${part} is ${state} (${physicalState})` };
          if (state === 'Initializing' || state === 'Armed') return portCodes.fail('rdma.subnet-manager', details);
          return state === 'Down' && portCodes.warn('rdma.port-down', details);
        }),
      ]),
    ];
  },
});
