import { isIPv6 } from 'node:net';
import { z } from 'zod';
import type { IpLink } from '../../shared/facts/links.ts';
import { parseIperf3 } from '../../shared/formats/iperf3.ts';
import type { IpSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { median } from '../../shared/stats.ts';
import { oneLine } from '../../shared/text.ts';
import type { CommandResult } from '../host/host.ts';
import type { CommandLine } from '../probes/probe.ts';
import { type PeerContext, type Prepared, validated } from './peer.ts';
import { hostSchema, prepareClient, prepareListener } from './tool-pair.ts';

/** The first second is left out, for TCP to get up to speed. */
const TRANSFER = ['-P', '4', '-O', '1', '-t', '2', '--connect-timeout', '5000', '-J'];
const MAX_PACKET_BYTES = 65_535;
const EMPTY: IpLink = { pingUs: null, fullSizePasses: null, transfers: [] };

const specSchema = z.object({
  listens: z.boolean(),
  address: hostSchema,
  throughput: z.boolean(),
  latency: z.boolean(),
  mtuBytes: z.int(),
});

export async function prepareIp(wireSpec: IpSpec, context: PeerContext): Promise<Prepared> {
  const { listens, address, throughput, latency, mtuBytes } = validated(specSchema, {
    ...wireSpec,
    address: wireSpec.address || context.address,
  });
  // An advertised address may be a name, or another machine's that forwards here.
  const bind = context.host.interfaceWithAddress(address) ? ['-B', address] : [];
  if (listens) {
    const server = (port: number): CommandLine => ['iperf3', '-s', '-1', ...bind, '-p', String(port)];
    return prepareListener(
      context,
      { kind: 'ipLink', valueAtEnd: async () => EMPTY },
      address,
      throughput ? [server, server] : [],
    );
  }

  return prepareClient(context, 'ipLink', async ({ host, ports }, runTool) => {
    const link: IpLink = { ...EMPTY, transfers: [] };
    const ping = (count: number, ...flags: string[]) =>
      runTool(['ping', '-n', '-c', String(count), '-i', '0.2', '-W', '1', ...flags, host]);
    if (latency || mtuBytes > 0) {
      const small = await ping(latency ? 11 : 2);
      // Exit 1 is silence; anything else is ping's own trouble. Neither matters unless latency was asked for.
      const error =
        small.error ??
        (small.value.exitCode > 1 ? { cause: 'failed' as const, message: oneLine(small.value.stderr) } : null);
      if (error && latency) return { error };
      const timesUs = [...(small.value?.stdout ?? '').matchAll(/ time=([\d.]+) ms/g)].map(([, ms]) =>
        Math.round(Number(ms) * 1000),
      );
      link.pingUs = timesUs.length > 0 ? median(timesUs) : null;
    }
    if (mtuBytes > 0 && link.pingUs !== null) {
      const payloadBytes = Math.min(mtuBytes, MAX_PACKET_BYTES) - (isIPv6(host) ? 48 : 28);
      const { value } = await ping(3, '-M', 'do', '-s', String(payloadBytes));
      const refused = value && (value.exitCode === 1 || /too long/i.test(value.stderr));
      link.fullSizePasses = value?.exitCode === 0 ? true : refused ? false : null;
    }
    if (link.fullSizePasses === false) return { value: link };

    for (const [index, port] of ports.entries()) {
      const reverse = index === 1;
      const result = await runTool([
        'iperf3',
        '-c',
        host,
        ...bind,
        '-p',
        String(port),
        ...TRANSFER,
        ...(reverse ? ['-R'] : []),
      ]);
      if (result.error && result.error.cause !== 'timeout') return { error: result.error };
      link.transfers.push({ reverse, ...transferOf(result) });
      if (link.transfers.at(-1)?.Gbps === null) break;
    }
    return { value: link };
  });
}

/** iperf3 -J exits 0 even when it cannot connect, so only its report counts. */
function transferOf({ value, error }: CommandResult): Omit<IpLink['transfers'][number], 'reverse'> {
  const run = parseIperf3(value?.stdout ?? '')?.runs[0];
  if (run?.status === 'ok' && run.receivedBitsPerSecond !== null) {
    return { Gbps: run.receivedBitsPerSecond / 1e9, retransmits: run.retransmits, error: null, hung: false };
  }
  return {
    Gbps: null,
    retransmits: null,
    error: oneLine(error?.message ?? `iperf3: ${run?.error ?? value?.stderr}`),
    hung: error !== undefined,
  };
}
