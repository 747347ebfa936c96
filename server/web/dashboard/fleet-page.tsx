import { groupsOf, unique } from '../../../shared/collections.ts';
import { messageOf } from '../../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../../shared/hostlist.ts';
import { MARKS, markOn, notesOn } from '../../../shared/node-notes.ts';
import { oneLine, plural } from '../../../shared/text.ts';
import type { NodeVerdict, Status } from '../../../shared/verdict.ts';
import type { Outcome } from '../../engine/model/outcome.ts';
import { partName } from '../../engine/model/part.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Services } from '../../http/api.ts';
import type { RepairItem } from '../../report/model.ts';
import { countText, sentence, timeText } from '../format.ts';
import { Badge, Prose, Section, Table } from '../parts/basics.tsx';
import { Grid } from '../parts/grid.tsx';
import { GridHelp, LINKS, Live, placeOfNode, type View } from './layout.tsx';

const MAX_ROWS = 50;
/** A larger grid would push the faults off the screen. */
const MAX_GRID_FIRST = 1024;
const URGENCY: Status[] = ['fail', 'inconclusive', 'expired', 'untested', 'pass'];

interface FleetQuery {
  status?: string;
  /** A hostlist, or part of a name. */
  find?: string;
  code?: string;
  by?: string;
}

function nameFilterOf(find: string): { matches(name: string): boolean; mistake?: string } {
  if (!/[[\],\s]/.test(find)) return { matches: (name) => name.toLowerCase().includes(find.toLowerCase()) };
  try {
    const names = new Set(expandHostlist(find));
    return { matches: (name) => names.has(name) };
  } catch (error) {
    return { matches: () => false, mistake: messageOf(error) };
  }
}

export function fleetView(services: Services, query: FleetQuery): View {
  const { fleet } = services;
  const { status = '', find = '', code = '' } = query;
  const nodes = fleet.names().map((name) => fleet.verdictOf(name));
  const hasRacks = nodes.some(({ name }) => placeOfNode(services, name).rack);
  const by = hasRacks && query.by !== 'leaf' ? 'rack' : 'leaf';
  const { matches, mistake } = nameFilterOf(find.trim());
  const fabric = services.changes.fabricFindings().map((finding) => ({ node: null, ...finding }));
  const heldUp = new Set(fabric.flatMap((finding) => (finding.code === code && finding.nodes) || []));
  const isShown = (node: NodeVerdict) =>
    matches(node.name) &&
    (!status || node.status === status || markOn(node) === status) &&
    (!code || heldUp.has(node.name) || node.findings.some((finding) => finding.code === code));
  const shown = nodes.filter(isShown);
  const tiles = nodes.map((node) => ({
    name: node.name,
    state: node.status,
    mark: markOn(node),
    reason: node.reason,
    group: placeOfNode(services, node.name)[by],
    hidden: !isShown(node),
  }));
  const codes = unique(
    [...[...nodes.flatMap(({ findings }) => findings), ...fabric].map((finding) => finding.code), code].filter(Boolean),
  ).sort();
  const hrefFor = (wanted: string) =>
    `/ui?${new URLSearchParams(Object.entries({ find, code, by: query.by, status: wanted }).filter((entry): entry is [string, string] => Boolean(entry[1])))}`;
  const attention = (
    <Live id="attention">
      <Attention
        fleet={fleet}
        nodes={shown}
        fabric={fabric.filter((each) => !status && !find && (!code || each.code === code))}
      />
    </Live>
  );
  const isLarge = shown.length > MAX_GRID_FIRST;

  const body = (
    <div>
      <div class="title">
        <h1>Fleet</h1>
        <search>
          <form class="row filters" action="/ui">
            {status && <input type="hidden" name="status" value={status} />}
            <label>
              Nodes
              <input name="find" value={find} placeholder="name or hostlist" />
            </label>
            <label>
              Finding
              <select name="code">
                <option value="">any</option>
                {codes.map((each) => (
                  <option selected={each === code}>{each}</option>
                ))}
              </select>
            </label>
            {hasRacks && (
              <label>
                Group by
                <select name="by">
                  {['rack', 'leaf'].map((each) => (
                    <option selected={each === by}>{each}</option>
                  ))}
                </select>
              </label>
            )}
            <button type="submit">Filter</button>
          </form>
        </search>
      </div>
      <Live id="alerts">
        <Alerts services={services} nodes={nodes} />
      </Live>
      <Live id="counts">
        <nav class="row chips" aria-label="Filter by status">
          <a class="chip" href={hrefFor('')} aria-current={status ? undefined : 'true'}>
            <span class="badge none">all {countText(nodes.length)}</span>
          </a>
          {[...URGENCY, ...MARKS].map((each) => {
            const count = tiles.filter(({ state, mark }) => state === each || mark === each).length;
            return (
              (count > 0 || each === status) && (
                <a class="chip" href={hrefFor(each)} aria-current={each === status ? 'true' : undefined}>
                  <Badge state={each} count={count} />
                </a>
              )
            );
          })}
        </nav>
      </Live>
      {isLarge && attention}
      <Live id="grid">
        {shown.length === 0 && (
          <p class="banner none">
            {nodes.length === 0 ? (
              <Prose text="No agent has joined yet. Start `gpugate agent` on each node." />
            ) : (
              <span>
                {sentence(mistake ?? 'no node matches')}. <a href="/ui">Show all</a>
              </span>
            )}
          </p>
        )}
        <Grid tiles={tiles} links={LINKS} />
      </Live>
      {shown.length > 0 && <GridHelp />}
      {!isLarge && attention}
    </div>
  );
  return { title: 'Fleet', tab: 'Fleet', refreshMs: 5000, body };
}

function Alerts({ services: { fleet, store }, nodes }: { services: Services; nodes: readonly NodeVerdict[] }) {
  const { heldBack, limit } = fleet.denialCap();
  const silent = nodes.filter((node) => node.silent).map(({ name }) => name);
  return (
    <div>
      {heldBack > 0 && (
        <p class="banner bad">
          The cap of {limit} denials is reached: the gate still lets jobs onto {plural(heldBack, 'failed node')}.
        </p>
      )}
      {silent.length > 0 && (
        <p class="banner doubt">
          {plural(silent.length, 'agent')} silent, so what is shown may be old: {oneLine(compressHostlist(silent), 200)}
        </p>
      )}
      {store.acceptance.runs.list({ state: 'running', limit: 5 }).map(({ id, hostlist }) => (
        <p class="banner stale">
          <a href={LINKS.run(id)}>Run {id}</a> is testing {oneLine(hostlist, 120)}.
        </p>
      ))}
    </div>
  );
}

/** The worst first. Nodes with the same reason share a row, so that one bad switch does not bury the bad nodes. */
function Attention({
  nodes,
  fabric,
  fleet,
}: {
  nodes: readonly NodeVerdict[];
  fabric: readonly RepairItem[];
  fleet: Fleet;
}) {
  function reasonOf({ name, status, findings, unmeasured: [gap], reason }: NodeVerdict): string {
    if (!reason) return unique(findings.map(({ code }) => code)).join(', ');
    const isGap = ({ check, part }: Outcome) => check === gap?.check && partName(part) === (gap.part ?? '');
    const hasOwnCause = status !== 'inconclusive' || findings.some(({ severity }) => severity !== 'warn');
    const cause = hasOwnCause ? undefined : fleet.recordOf(name).outcomes.find(isGap)?.cause;
    return cause?.kind === 'fabric' ? `held up by ${cause.code}` : reason;
  }
  const notesOf = (node: NodeVerdict) =>
    notesOn(node, timeText).flatMap(({ kind, text }) =>
      ['quarantined', 'maintenance', 'waived'].includes(kind) ? text : [],
    );
  const wanting = nodes
    .filter((node) => !node.accepted || markOn(node))
    .sort((a, b) => URGENCY.indexOf(a.status) - URGENCY.indexOf(b.status));
  const groups = groupsOf(wanting, (node) =>
    node.status === 'fail' ? node.name : `${node.status} ${node.gate} ${reasonOf(node)} ${notesOf(node)}`,
  );
  const nodeRows = groups.slice(0, MAX_ROWS).map((group) => {
    const [first] = group;
    const hostlist = compressHostlist(group.map(({ name }) => name));
    const href = group.length === 1 ? LINKS.node(first.name) : `/ui?find=${encodeURIComponent(hostlist)}`;
    return [
      <a href={href}>{oneLine(hostlist, 60)}</a>,
      <Badge state={first.status} />,
      first.allowedBy ? `allow (${first.allowedBy})` : first.gate,
      <div>
        {reasonOf(first)}
        {notesOf(first).map((text) => (
          <div class="note">{text}</div>
        ))}
      </div>,
    ];
  });
  const fabricRows = fabric.map(({ leaf, severity, code, message }) => [
    <a href="/ui/fabric">{leaf ?? 'the fabric'}</a>,
    <Badge state={severity} />,
    '',
    `${code}: ${message}`,
  ]);
  return nodeRows.length + fabricRows.length === 0 ? null : (
    <Section
      id="attention"
      title="Needs attention"
      note={
        groups.length > MAX_ROWS &&
        `The first ${MAX_ROWS} of ${countText(groups.length)} rows. Use the filters to see the rest.`
      }
    >
      <Table head={['Where|hosts', 'Status|tight', 'Gate|tight', 'Why']} rows={[...fabricRows, ...nodeRows]} />
    </Section>
  );
}
