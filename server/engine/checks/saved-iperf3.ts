import { isPresent } from '../../../shared/collections.ts';
import { savedCodes, statusFinding } from '../kit/codes.ts';
import { tcpLimits } from '../kit/ip-networks.ts';
import { defineCheck } from '../model/check.ts';
import { outcome } from '../model/outcome.ts';
import { severityOf } from '../model/profile.ts';

export const savedIperf3 = defineCheck({
  id: 'saved.iperf3',
  summary: "Each iperf3 run finished, and over TCP meets the profile's floor.",
  savedOnly: true,
  needs: ['iperf3'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes],
  judge({ facts: { iperf3 }, profile }) {
    const { minGbps: expected } = tcpLimits.of(profile);
    const findings = iperf3.runs.map(({ status, error, protocol, receivedBitsPerSecond, otherWayBitsPerSecond }) => {
      if (status === 'ok' && [receivedBitsPerSecond, otherWayBitsPerSecond].includes(0))
        return statusFinding('iperf3', 'failed', 'nothing arrived');
      if (status !== 'ok' || expected === undefined) return statusFinding('iperf3', status, error);
      const rates = [receivedBitsPerSecond, otherWayBitsPerSecond].filter(isPresent);
      if (protocol !== 'TCP' || rates.length === 0)
        return savedCodes.error('saved.unjudged', { message: 'the floor is for a TCP run' });
      const observed = Number((Math.min(...rates) / 1e9).toPrecision(4));
      const details = {
        observed,
        expected,
        unit: 'Gb/s',
        message: `iperf3 received ${observed} Gb/s, below the floor of ${expected}`,
      };
      return observed < expected && savedCodes.at(severityOf(profile, 'tcp.minGbps'), 'saved.slow', details);
    });
    return [outcome(findings)];
  },
});
