import type { RdmaPort } from '../../shared/facts/rdma.ts';
import { PCI_ADDRESS, pciPathOf } from '../../shared/pci.ts';
import { numberIn, type Probe, type Reader } from './probe.ts';
import { readCounters, readGids, readPkeys } from './rdma-port-tables.ts';

const DEVICES = '/sys/class/infiniband';

export const probeRdma: Probe<'rdma'> = async (reader) => {
  const { value: devices = [], error } = await reader.host.files.list(DEVICES);
  // No such class means no RDMA driver, but only where sysfs itself is there to ask.
  if (error && (error.cause !== 'missing' || (await reader.host.files.list('/sys')).error)) return { error };
  const ports = await Promise.all(devices.map((device) => readDevice(reader, device)));
  return { value: { ports: ports.flat() } };
};

async function readDevice(reader: Reader, device: string): Promise<RdmaPort[]> {
  const folder = `${DEVICES}/${device}`;
  const [guid, board, firmware, link, numbers] = await Promise.all([
    reader.text(`${folder}/node_guid`),
    reader.text(`${folder}/board_id`),
    reader.text(`${folder}/fw_ver`),
    reader.host.files.resolve(`${folder}/device`),
    reader.host.files.list(`${folder}/ports`),
  ]);
  const pciAddress = pciPathOf(link.value ?? '').findLast((step) => PCI_ADDRESS.test(step)) ?? null;
  return Promise.all(
    (numbers.value ?? []).map(async (number) => {
      const text = (file: string) => reader.text(`${folder}/ports/${number}/${file}`);
      const [linkLayer, state, physicalState, rate] = await Promise.all([
        text('link_layer'),
        text('state'),
        text('phys_state'),
        text('rate'),
      ]);
      return {
        name: `${device}:${number}`,
        pciAddress,
        guid,
        board,
        firmware,
        linkLayer,
        state: withoutCode(state),
        physicalState: withoutCode(physicalState),
        rateGbps: numberIn(rate),
        pkeys: linkLayer === 'InfiniBand' ? await readPkeys(text) : null,
        gids: linkLayer === 'Ethernet' ? await readGids(text) : null,
        counters: await readCounters(text),
      };
    }),
  );
}

/** "4: ACTIVE" becomes "ACTIVE". */
const withoutCode = (text: string | null) => text?.replace(/^\d+: /, '') ?? null;
