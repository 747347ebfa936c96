import { unique } from '../collections.ts';
import type { Ibstat, IbstatPort } from '../facts/ibstat.ts';
import type { Rdma } from '../facts/rdma.ts';
import { addMessage, linesOf, splitBefore, splitField, toInteger, toNumber, wordsOf } from './scan.ts';

type Fields = Map<string, string>;

interface Device {
  name: string | null;
  fields: Fields;
  ports: { port: number; fields: Fields }[];
}

/** `ibstat DEVICE PORT` puts a colon after CA. */
const DEVICE = /^(?:CA|Switch|Router):? '([^']{1,64})'$/;
const LINK_LAYERS = new Map<string, IbstatPort['linkLayer']>([
  ['InfiniBand', 'InfiniBand'],
  ['IB', 'InfiniBand'],
  ['Ethernet', 'Ethernet'],
]);

/** Spares a large file of another format the whole parse. */
const HINT = /(?:CA|Switch|Router):?\s{1,4}'|Base\slid|IB\sdevice/;

export const isIbstat = (text: string): boolean => HINT.test(text) && parseIbstat(text) !== null;

export function parseIbstat(text: string): Ibstat | null {
  let device: Device = { name: null, fields: new Map(), ports: [] };
  const devices = [device];
  const errors: string[] = [];
  for (const raw of linesOf(text)) {
    const line = wordsOf(raw).join(' ');
    const name = DEVICE.exec(line)?.[1];
    const port = toInteger(/^Port (\d{1,3}):$/.exec(line)?.[1]);
    if (name !== undefined) {
      device = { name, fields: new Map(), ports: [] };
      devices.push(device);
    } else if (port !== null) {
      device.ports.push({ port, fields: new Map() });
    } else if (/\bib(?:panic|warn): /.test(line)) {
      addMessage(errors, line);
    } else {
      const { fields } = device.ports.at(-1) ?? device;
      const [field, value] = splitField(line);
      if (value !== '' && !fields.has(field)) fields.set(field, value);
    }
  }
  // Ports above the first name count only if they are surely ibstat's, whose top was cut off.
  const found = devices.filter(
    ({ name, ports }) => name !== null || ports.some(({ fields }) => fields.has('Base lid')),
  );
  if (found.length === 0 && !errors.some((error) => /stat of IB device|can't list IB device/.test(error))) return null;
  return {
    ports: found.flatMap((owner) => owner.ports.map(({ port, fields }) => toPort(owner, port, fields))),
    errors,
    truncated: found.some(isCut),
  };
}

function isCut({ name, fields, ports }: Device): boolean {
  const expected = toInteger(fields.get('Number of ports')) ?? 1;
  return (
    name === null ||
    ports.length < expected ||
    ports.some((port) => !port.fields.has('State') || !port.fields.has('Rate'))
  );
}

function toPort(device: Device, port: number, fields: Fields): IbstatPort {
  return {
    device: device.name,
    port,
    adapterType: device.fields.get('CA type') ?? null,
    firmware: device.fields.get('Firmware version') ?? null,
    state: fields.get('State') ?? null,
    physicalState: fields.get('Physical state') ?? null,
    rateGbps: toNumber(fields.get('Rate')?.split(' ')[0]),
    linkLayer: LINK_LAYERS.get(fields.get('Link layer') ?? '') ?? null,
    lid: toInteger(fields.get('Base lid')),
    smLid: toInteger(fields.get('SM lid')),
    guid: fields.get('Port GUID') ?? null,
  };
}

export function summariseIbstat({ ports, errors, truncated }: Ibstat) {
  const active = ports.filter((port) => port.state === 'Active');
  return {
    ports: ports.length,
    activePorts: active.length,
    activeRates: unique(active.map((port) => `${port.rateGbps ?? '?'} Gb/s ${port.linkLayer ?? ''}`.trim())),
    notActive: ports
      .filter((port) => port.state !== 'Active')
      .map((port) => `${port.device ?? '?'}:${port.port} ${port.state ?? '?'}/${port.physicalState ?? '?'}`),
    firmware: unique(ports.flatMap((port) => port.firmware ?? [])),
    toolError: errors.length > 0,
    truncated,
  };
}

/** Another node's ibstat begins where an adapter's name comes round again. */
export function splitIbstat(text: string): string[] {
  const dumps = [''];
  const seen = new Set<string | undefined>();
  for (const block of splitBefore(/^ {0,8}CA '/)(text)) {
    const name = /CA '(.{1,80})'/.exec(block)?.[1];
    if (seen.has(name)) {
      seen.clear();
      dumps.push('');
    }
    seen.add(name);
    dumps[dumps.length - 1] += block;
  }
  return dumps;
}

/** As sysfs would have shown them, so that the checks of a live node apply. */
export function portsIn({ ports }: Ibstat): Rdma {
  return {
    ports: ports.map(({ device, port, guid, adapterType, firmware, linkLayer, state, physicalState, rateGbps }) => ({
      name: `${device ?? 'port'}:${port}`,
      pciAddress: null,
      guid,
      board: adapterType,
      firmware,
      linkLayer,
      state: state === 'Initializing' ? 'INIT' : (state?.toUpperCase() ?? null),
      physicalState,
      rateGbps,
      pkeys: null,
      gids: null,
      counters: {},
    })),
  };
}
