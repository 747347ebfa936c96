import { groupsOf, isPresent, naturalOrder, range, unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { oneLine } from '../../../shared/text.ts';
import { railName } from '../../engine/model/part.ts';
import type { Services } from '../../http/api.ts';
import { Prose, Section } from '../parts/basics.tsx';
import { FindingCards } from '../parts/findings.tsx';
import { LINKS, Live, type View } from './layout.tsx';

/** Beyond this, only the rows with a fault are drawn. */
const MAX_ROWS = 16;

/** A column for each rail, and a row for the nodes that share their leaves. */
export function fabricView({ fleet, store, changes }: Services): View {
  const layout = new Map(Object.entries(store.topology.current()));
  const faults = changes.fabricFindings();
  const nodes = fleet.names().map((name) => ({
    name,
    rack: layout.get(name)?.rack,
    leaves: layout.get(name)?.rails.map(({ leaf }) => leaf) ?? [],
    ports: fleet.verdictOf(name).findings.filter(({ severity, rail }) => severity === 'fail' && rail !== undefined),
  }));
  const named = [...faults, ...nodes.flatMap(({ ports }) => ports)].flatMap(({ rail }) => rail ?? []);
  const most = nodes.reduce((count, { leaves }) => Math.max(count, leaves.length), 0);
  // One leaf stands for every rail, and then only those with a fault are told apart.
  const rails = unique([...(most > 1 ? range(most) : []), ...named]).sort((a, b) => a - b);
  const columns = most > 1 ? rails : [...rails, undefined];
  const all = groupsOf(nodes, ({ leaves }) => leaves.join(' ')).sort(([a], [b]) =>
    naturalOrder(a.leaves[0] ?? '', b.leaves[0] ?? ''),
  );
  const heldUp = new Set(faults.flatMap((fault) => fault.nodes ?? []));
  const groups = all.filter(
    (group) => all.length <= MAX_ROWS || group.some(({ name, ports }) => ports.length > 0 || heldUp.has(name)),
  );

  function cellOf(group: (typeof groups)[number], rail: number | undefined) {
    const { leaves } = group[0];
    const leaf = leaves[leaves.length > 1 ? (rail ?? 0) : 0];
    const isHere = (fault: Finding) =>
      (fault.rail === undefined || fault.rail === rail) &&
      (fault.leaf && leaf ? fault.leaf === leaf : group.some(({ name }) => fault.nodes?.includes(name)));
    const own = unique(
      faults.filter((fault) => (fault.leaf || fault.rail !== undefined) && isHere(fault)).map(({ code }) => code),
    );
    const failed = group.filter(({ ports }) => ports.some((port) => port.rail === rail)).map(({ name }) => name);
    const hostlist = compressHostlist(failed);
    return (
      <td>
        <div class={`leaf ${own.length > 0 ? 'bad' : 'none'}`}>
          {leaf ?? 'leaf unknown'}
          {own.length > 0 && <strong>✕ {own.join(', ')}</strong>}
        </div>
        {failed.length > 0 && (
          <a
            class="port bad-text"
            href={failed.length === 1 ? LINKS.node(hostlist) : `/ui?find=${encodeURIComponent(hostlist)}`}
          >
            ✕ {oneLine(hostlist, 40)}
          </a>
        )}
      </td>
    );
  }

  const body = (
    <Live id="fabric">
      <h1>Fabric</h1>
      {most === 0 && (
        <p class="banner none">
          <Prose text="The server does not know the switches. Tell it with `gpugate topology import`." />
        </p>
      )}
      <p class="note">
        Each box is a leaf switch, red where it or its uplink is at fault. Under it are the nodes whose own port on that
        rail has failed.
        {groups.length < all.length && ` Of ${all.length} rows of leaves, only those with a fault are drawn.`}
      </p>
      <div class="scroll" tabindex={0}>
        <table class="fabric">
          <thead>
            <tr>
              <th scope="col">Racks and nodes</th>
              {columns.map((rail) => (
                <th scope="col">
                  {rail === undefined ? `${rails.length > 0 ? 'other' : 'all'} rails` : railName(rail)}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {groups.map((group) => (
              <tr>
                <th scope="row">
                  <strong>{oneLine(unique(group.map(({ rack }) => rack).filter(isPresent)).join(', '), 60)}</strong>
                  <div>{oneLine(compressHostlist(group.map(({ name }) => name)), 60)}</div>
                </th>
                {columns.map((rail) => cellOf(group, rail))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <Section
        id="findings"
        title="Faults in the fabric"
        note={faults.length === 0 && 'None keeps a node from a pass.'}
      >
        <FindingCards items={faults.map((fault) => ({ node: null, ...fault }))} links={LINKS} />
      </Section>
    </Live>
  );
  return { title: 'Fabric', tab: 'Fabric', body };
}
