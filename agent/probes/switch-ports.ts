import type { SwitchPort } from '../../shared/facts/fabric.ts';
import type { Observed } from '../../shared/facts/index.ts';
import { parseIbFields } from '../../shared/formats/ib-fields.ts';
import { activePortsOf } from './fabric.ts';
import type { Probe, Reader } from './probe.ts';

const COUNTERS = [
  'SymbolErrorCounter',
  'LinkErrorRecoveryCounter',
  'LinkDownedCounter',
  'PortRcvErrors',
  'LocalLinkIntegrityErrors',
  'ExcessiveBufferOverrunErrors',
  'PortXmitDiscards',
  'PortXmitWait',
];

/** It only reads: no counter of the switch is cleared. */
export const probeSwitchPorts: Probe<'switchPorts'> = async (reader) => {
  const ports = (await activePortsOf(reader)).filter(({ linkLayer }) => linkLayer === 'InfiniBand');
  const ends = await Promise.all(ports.map(({ name }) => readFarEnd(reader, name)));
  const error = ends.every((end) => end.error) && ends[0]?.error;
  return error ? { error } : { value: { ports: ends.flatMap(({ value }) => value ?? []) } };
};

async function readFarEnd(reader: Reader, port: string): Promise<Observed<SwitchPort>> {
  const [adapter = '', number = '1'] = port.split(':');
  const ask = (program: string, ...args: string[]) =>
    reader.parse(parseIbFields, program, '-C', adapter, '-P', number, ...args);
  // One hop out of this port, by a directed route, which needs no address.
  const hop = `0,${number}`;
  const node = await ask('smpquery', '-D', 'nodeinfo', hop);
  if (node.error) return node;
  const { NodeType, LocalPort = '', Guid = '' } = node.value;
  // A switch has one address, which its port 0 holds.
  const lid = (await ask('smpquery', '-D', 'portinfo', hop, NodeType === 'Switch' ? '0' : LocalPort)).value?.Lid ?? '';
  if (!/^[1-9]\d*$/.test(lid) || !/^\d+$/.test(LocalPort))
    return { error: { cause: 'unreadable', message: `the far end of ${port} gave no address` } };

  const [description, counted] = await Promise.all([
    ask('smpquery', '-D', 'nodedesc', hop),
    ask('perfquery', lid, LocalPort),
  ]);
  if (counted.error) return counted;
  const counters = Object.entries(counted.value).filter(
    ([name, count]) => COUNTERS.includes(name) && /^\d+$/.test(count),
  );
  const name = description.value?.['Node Description'] ?? Guid;
  return { value: { port, switch: name, switchPort: Number(LocalPort), counters: Object.fromEntries(counters) } };
}
