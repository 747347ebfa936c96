import { groupBy, unique } from '../../../shared/collections.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { SOFTWARE_KEYS } from '../../engine/kit/versions.ts';
import type { Inventory, InventoryPart } from '../../engine/model/digest.ts';
import { countText } from '../format.ts';
import { Table } from './basics.tsx';

/** Beyond this many nodes, the serials would fill more paper than the rest of the report. */
const MAX_PRINTED_NODES = 128;

const SOFTWARE_NAMES: Record<string, string> = {
  driver: 'GPU driver',
  cuda: 'CUDA',
  nccl: 'NCCL',
  vbios: 'VBIOS',
  firmware: 'Adapter firmware',
  os: 'OS',
  kernel: 'Kernel',
  bios: 'BIOS',
};

function modelsOf({ parts }: Inventory, kind: InventoryPart['kind']): string {
  const models = groupBy(
    parts.filter((part) => part.kind === kind),
    ({ model }) => model ?? 'unknown model',
  );
  return [...models].map(([model, own]) => `${own.length} × ${model}`).join(', ');
}

const traitsOf = (inventory: Inventory): [string, string | undefined][] => [
  ['GPUs', modelsOf(inventory, 'gpu')],
  ['RDMA ports', modelsOf(inventory, 'adapter')],
  ['CPU', inventory.cpu ?? undefined],
  ['Memory', inventory.memoryGiB ? `${countText(Math.round(inventory.memoryGiB))} GiB` : undefined],
  ...SOFTWARE_KEYS.map((key): [string, string | undefined] => [SOFTWARE_NAMES[key] ?? key, inventory.versions[key]]),
];

/** What the nodes hold and run, with the odd ones out under the usual value. */
export function Configuration({ inventory }: { inventory: readonly Inventory[] }) {
  const traits = inventory.flatMap((each) =>
    traitsOf(each).map(([trait, value]) => ({ node: each.node, trait, value: value || 'not read' })),
  );
  const rows = [...groupBy(traits, ({ trait }) => trait)].flatMap(([trait, own]) => {
    const values = [...groupBy(own, ({ value }) => value)].sort(([, a], [, b]) => b.length - a.length);
    if (values.length === 1 && values[0]?.[0] === 'not read') return [];
    return values.map(([value, nodes], at) => {
      const which =
        values.length === 1
          ? 'all'
          : at === 0
            ? `${countText(nodes.length)} of ${countText(own.length)}`
            : compressHostlist(nodes.map(({ node }) => node));
      return [
        at === 0 ? trait : '',
        value,
        ...(inventory.length > 1 ? [at === 0 ? which : <strong>{which}</strong>] : []),
      ];
    });
  });
  return <Table head={['Item|tight', 'Value', ...(inventory.length > 1 ? ['Nodes'] : [])]} rows={rows} />;
}

export const PartsTable = ({ parts }: { parts: readonly InventoryPart[] }) => (
  <Table
    head={['Part|tight', 'Slot|mono', 'Model', 'Serial or GUID|mono']}
    rows={parts.map(({ name, slot, model, serial }) => [name, slot, model, serial])}
  />
);

export function Serials({ inventory }: { inventory: readonly Inventory[] }) {
  const [only] = inventory;
  if (only && inventory.length === 1) return <PartsTable parts={only.parts} />;
  const serialsOf = ({ parts }: Inventory, kind: InventoryPart['kind']) =>
    unique(parts.filter((part) => part.kind === kind).map(({ serial }) => serial ?? '?')).join(' ');
  const isPrinted = inventory.length <= MAX_PRINTED_NODES;
  return (
    <details open={isPrinted} class="serials">
      <summary>
        Serial numbers
        {isPrinted ? '' : ` of ${countText(inventory.length)} nodes: open this in the HTML file to see or print them`}
      </summary>
      <Table
        head={['Node|tight', 'System|mono tight', 'GPUs|mono', 'Adapter GUIDs|mono']}
        rows={inventory.map((each) => [
          each.node,
          serialsOf(each, 'system'),
          serialsOf(each, 'gpu'),
          serialsOf(each, 'adapter'),
        ])}
      />
    </details>
  );
}
