import { groupsOf, unique } from '../../../shared/collections.ts';
import { messageOf } from '../../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../../shared/hostlist.ts';
import { MARKS, markOn, notesOn } from '../../../shared/node-notes.ts';
import { oneLine, plural } from '../../../shared/text.ts';
import type { NodeVerdict, Status } from '../../../shared/verdict.ts';
import type { ShortagesByNode } from '../../deliveries/documents.ts';
import type { Outcome } from '../../engine/model/outcome.ts';
import { partName } from '../../engine/model/part.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { Services } from '../../http/api.ts';
import type { RepairItem } from '../../report/model.ts';
import { countText, sentence, timeText } from '../format.ts';
import { Badge, breakable, Prose, Section, Table } from '../parts/basics.tsx';
import { Grid } from '../parts/grid.tsx';
import { GridHelp, LINKS, Live, MAX_GRID_FIRST, placeOfNode, type View } from './layout.tsx';

const MAX_ROWS = 50;
/** Servers and proxies refuse much longer addresses. */
const MAX_FIND_CHARS = 1000;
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

export async function fleetView(services: Services, query: FleetQuery): Promise<View> {
  const { fleet } = services;
  const wrongParts = await services.documents.shortagesByNode();
  const markOf = (node: NodeVerdict) => markOn(node, wrongParts.has(node.name));
  const codesOf = ({ name, findings }: NodeVerdict) =>
    [...findings, ...(wrongParts.get(name) ?? [])].map((finding) => finding.code);
  const { status = '', find = '', code = '' } = query;
  const nodes = fleet.names().map((name) => fleet.verdictOf(name));
  const hasRacks = nodes.some(({ name }) => placeOfNode(services, name).rack);
  const by = hasRacks && query.by !== 'leaf' ? 'rack' : 'leaf';
  const { matches, mistake } = nameFilterOf(find.trim());
  const fabric = services.changes.fabricFindings().map((finding) => ({ node: null, ...finding }));
  const heldUp = new Set(fabric.flatMap((finding) => (finding.code === code && finding.nodes) || []));
  const isShown = (node: NodeVerdict) =>
    matches(node.name) &&
    (!status || node.status === status || markOf(node) === status) &&
    (!code || heldUp.has(node.name) || codesOf(node).includes(code));
  const shown = nodes.filter(isShown);
  const tiles = nodes.map((node) => ({
    name: node.name,
    state: node.status,
    mark: markOf(node),
    reason: node.reason,
    group: placeOfNode(services, node.name)[by],
    hidden: !isShown(node),
  }));
  const codes = unique(
    [...nodes.flatMap(codesOf), ...fabric.map((finding) => finding.code), code].filter(Boolean),
  ).sort();
  const hrefFor = (wanted: string) =>
    `/ui?${new URLSearchParams(Object.entries({ find, code, by: query.by, status: wanted }).filter((entry): entry is [string, string] => Boolean(entry[1])))}`;
  const attention = (
    <Live id="attention">
      <Attention
        fleet={fleet}
        nodes={shown.filter((node) => !node.accepted || markOf(node))}
        wrongParts={wrongParts}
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
  wrongParts,
}: {
  wrongParts: ShortagesByNode;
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
  const notesOf = (node: NodeVerdict) => [
    ...notesOn(node, timeText).flatMap(({ kind, text }) =>
      ['quarantined', 'maintenance', 'waived'].includes(kind) ? text : [],
    ),
    ...(wrongParts.get(node.name)?.slice(0, 1) ?? []).map(({ code, message }) => `${code}: ${message}`),
  ];
  const wanting = nodes.toSorted((a, b) => URGENCY.indexOf(a.status) - URGENCY.indexOf(b.status));
  const groups = groupsOf(wanting, (node) =>
    node.status === 'fail' ? node.name : `${node.status} ${node.gate} ${reasonOf(node)} ${notesOf(node)}`,
  );
  const nodeRows = groups.slice(0, MAX_ROWS).map((group) => {
    const [first] = group;
    const mark = markOn(first, wrongParts.has(first.name));
    const hostlist = compressHostlist(group.map(({ name }) => name));
    const filter =
      hostlist.length > MAX_FIND_CHARS ? `status=${mark ?? first.status}` : `find=${encodeURIComponent(hostlist)}`;
    const href = group.length === 1 ? LINKS.node(first.name) : `/ui?${filter}`;
    const [warning] = first.accepted ? first.findings : [];
    return [
      <a href={href}>{hostlist.length > 60 ? plural(group.length, 'node') : breakable(hostlist)}</a>,
      <span>
        <Badge state={first.status} /> {mark && <Badge state={mark} />}
      </span>,
      first.allowedBy ? `allow (${first.allowedBy})` : first.gate,
      <div>
        {reasonOf(first)}
        {warning && `${group.length > 1 ? `, such as on ${first.name}` : ''}: ${warning.message}`}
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
