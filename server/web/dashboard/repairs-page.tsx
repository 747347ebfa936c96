import { naturalOrder } from '../../../shared/collections.ts';
import { runsBehind } from '../../engine/verdict/record.ts';
import type { Services } from '../../http/api.ts';
import { tableAsCsv } from '../../report/csv.ts';
import { lastInventoryOf } from '../../report/figures.ts';
import type { RepairItem } from '../../report/model.ts';
import { findingsIn, partNamed } from '../../report/sections.ts';
import { sentence, timeText } from '../format.ts';
import { Prose, Table } from '../parts/basics.tsx';
import { placeText } from '../parts/findings.tsx';
import { LINKS, Live, placeOfNode, type View } from './layout.tsx';

const COLUMNS = ['rack', 'node', 'part', 'slot', 'serial', 'farEnd', 'code', 'message', 'action'] as const;

/** Every confirmed fault, in the order in which someone would walk to them. */
async function repairsIn(services: Services) {
  const { fleet, store, changes, documents } = services;
  const shortagesByNode = await documents.shortagesByNode();
  const shortages = [...shortagesByNode.values()].flat();
  const nodes = fleet
    .names()
    .map((name) => fleet.verdictOf(name))
    .filter(({ status }) => status === 'fail');
  const inventories = new Map(
    [...nodes.map(({ name }) => name), ...shortages.flatMap(({ node }) => node ?? [])].map((name) => [
      name,
      lastInventoryOf(store, name, runsBehind(fleet.recordOf(name))),
    ]),
  );
  const found = findingsIn({
    nodes,
    fabric: [...changes.fabricFindings()],
    inventory: [...inventories.values()].flat(),
  });
  // A GPU that is missing is one repair, and the vendor's list knows its serial.
  const lacksGpu = new Set(found.flatMap(({ node, code }) => (code === 'gpu.count' ? node : [])));
  const isMissingGpu = ({ node, absentKind }: RepairItem) => absentKind === 'gpu' && lacksGpu.has(node ?? '');
  const missingSerialsOf = (name: string | null) =>
    (shortagesByNode.get(name) ?? []).flatMap((each) => (isMissingGpu(each) && each.serial) || []).join(' ');
  const fitted = shortages
    .filter((each) => !isMissingGpu(each))
    .map((each) => ({ ...each, serial: each.observed?.toString() ?? each.serial }));
  return [...found, ...fitted]
    .filter(({ severity }) => severity === 'fail')
    .map(({ node, leaf, rail, part, serial, farEnd, code, message, remedy }) => ({
      rack: node && placeOfNode(services, node).rack,
      node,
      part: code === 'gpu.count' ? 'a missing GPU' : (part ?? (node ? undefined : placeText({ leaf, rail }))),
      slot: code === 'gpu.count' ? part : node && part ? partNamed(part, inventories.get(node)?.[0])?.slot : undefined,
      serial: code === 'gpu.count' ? missingSerialsOf(node) : serial,
      farEnd,
      code,
      message,
      action: remedy,
    }))
    .sort((a, b) => Number(!a.rack) - Number(!b.rack) || naturalOrder(`${a.rack} ${a.node}`, `${b.rack} ${b.node}`));
}

export const repairsCsv = async (services: Services): Promise<string> => tableAsCsv(COLUMNS, await repairsIn(services));

export async function repairsView(services: Services): Promise<View> {
  const repairs = await repairsIn(services);
  const rows = repairs.map(({ rack, node, part, slot, serial, farEnd, message, action }) => [
    rack,
    node ? <a href={LINKS.node(node)}>{node}</a> : <a href="/ui/fabric">the fabric</a>,
    part,
    slot,
    serial,
    farEnd,
    <div>
      <strong>
        <Prose text={action} />
      </strong>
      <div class="note">{sentence(message)}</div>
    </div>,
  ]);
  const body = (
    <Live id="repairs">
      <div class="title">
        <h1>Repairs</h1>
        <a class="button" href="/ui/repairs.csv">
          CSV
        </a>
      </div>
      <p class="note">
        Every confirmed fault as of {timeText(new Date(services.clock.nowMs()).toISOString())}, by rack.
        {services.store.simulated && ' The hardware is simulated.'}
      </p>
      {rows.length === 0 && <p class="banner good">Nothing needs repair.</p>}
      <Table
        head={['Rack|tight', 'Node|tight', 'Part', 'Slot|mono tight', 'Serial|mono tight', 'Cabled to', 'Action']}
        rows={rows}
      />
    </Live>
  );
  return { title: 'Repairs', tab: 'Repairs', body };
}
