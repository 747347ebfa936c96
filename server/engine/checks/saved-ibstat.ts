import { portCodes, savedCodes } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { fabricPortCount, needsRdma } from '../model/hardware.ts';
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
    // Where enough are up, those checks take them for the fabric, though one may only be a spare.
    const isCounted =
      needsRdma(profile) &&
      ibstat.ports.filter(({ state }) => state === 'Active').length >= (fabricPortCount(profile) ?? 0);
    const dropped = ibstat.ports.filter(
      ({ state, smLid, physicalState }) => isCounted && state === 'Down' && smLid && physicalState !== 'Disabled',
    );
    return [
      outcome([
        panic
          ? savedCodes.fail('saved.failed', { message: `ibstat could not read an adapter: ${panic}` })
          : ibstat.truncated && savedCodes.error('saved.cut-off', { message: 'ibstat stops in the middle of a port' }),
        ...dropped.map(({ device, port }) =>
          portCodes.error('rdma.port-down', {
            part: `${device}:${port}`,
            message: `${device}:${port} had an address on a fabric and is down, so one of those that are up may be a spare`,
          }),
        ),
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
