import { unique } from '../../../shared/collections.ts';
import type { Condition, Delivery } from '../../../shared/delivery.ts';
import { termName } from '../../../shared/delivery.ts';
import { sum } from '../../../shared/stats.ts';
import { oneLine, plural } from '../../../shared/text.ts';
import { durationText } from '../../../shared/units.ts';
import type { TermResult } from '../../report/model.ts';
import type { RunSummary } from '../../store/run-index.ts';
import { countText, sentence, timeText } from '../format.ts';
import { Badge, Linked, type Links, runStateOf, Section, Table } from './basics.tsx';

const CONDITION_NAMES: Record<Condition['id'], string> = {
  nodes: 'Nodes',
  'all-nodes': 'All nodes together',
  pairs: 'Every pair',
  limits: 'Agreed limits',
  idle: 'No run under way',
};

export const Conditions = ({ delivery }: { delivery: Delivery }) => (
  <Table
    head={['Condition|tight', 'State|tight', 'Evidence']}
    rows={delivery.conditions.map(({ id, state, text }) => [
      CONDITION_NAMES[id],
      <Badge state={state} />,
      sentence(text),
    ])}
  />
);

export const TermTable = ({ terms }: { terms: readonly TermResult[] }) => (
  <div class="terms">
    <Table
      head={['Term', 'Required', 'Measured, at worst', 'Met|tight']}
      rows={terms.map(({ term, required, measured, state }) => [term, required, measured, <Badge state={state} />])}
    />
  </div>
);

export function termsFactsOf({ terms, signature, revision }: Delivery): [string, string | false | undefined | null][] {
  const serials = sum(terms.nodes.map((node) => node.serials.length));
  return [
    ['Expected', `${plural(terms.nodes.length, 'node')}${serials > 0 ? `, ${countText(serials)} serials` : ''}`],
    ['Must pass', terms.minAccepted === null ? 'all' : countText(terms.minAccepted)],
    ['Profile', terms.profile.name],
    ['Plan', terms.durationSeconds ? `${terms.plan}, ${durationText(terms.durationSeconds)}` : terms.plan],
    ['All-node floor', terms.minAllNodesGBps !== null && `${terms.minAllNodesGBps} GB/s`],
    [
      'Signed',
      signature &&
        `${timeText(signature.at)} by ${signature.by}${signature.by === signature.token ? '' : `, with ${signature.token}`}`,
    ],
    [
      'Terms amended',
      terms.amendments.length > 0 &&
        `${plural(terms.amendments.length, 'time')}: ${oneLine(unique(terms.amendments.flatMap(({ changes }) => changes.map(({ what }) => termName(what)))).join(', '), 160)}`,
    ],
    ['Listed, but not compared', oneLine(terms.uncheckedSerials.join(', '), 160)],
    ['Note', signature?.note],
    ['Revision', revision],
  ];
}

export const RunTable = ({ runs, links }: { runs: readonly RunSummary[]; links?: Links }) => (
  <Table
    head={['Run|tight', 'Started|tight', 'Nodes|hosts', 'Plan|tight', 'Result']}
    rows={runs.map((run) => [
      <Linked href={links?.run(run.id)}>{run.id}</Linked>,
      timeText(run.startedAt),
      oneLine(run.hostlist, 120),
      run.plan,
      <div>
        <Badge state={runStateOf(run)} />{' '}
        {run.state === 'done' && <span class="note">{oneLine(run.reasons.join('; '), 200)}</span>}
      </div>,
    ])}
  />
);

export function DeliveryHistory({ delivery, links }: { delivery: Delivery; links?: Links }) {
  const nodeCell = (node: string) => <Linked href={links?.node(node)}>{node}</Linked>;
  return (
    <Section
      id="history"
      title="Runs, amendments and repairs"
      note={delivery.runs.length === 0 && 'None of its nodes has been run yet.'}
    >
      <RunTable runs={delivery.runs} links={links} />
      <Table
        head={['Terms amended', 'What', 'From|mono', 'To|mono']}
        rows={delivery.terms.amendments.flatMap(({ at, by, changes }) =>
          changes.map(({ what, before, after }, row) => [
            row === 0 ? `${timeText(at)} by ${by}` : '',
            termName(what),
            before || 'none',
            after || 'none',
          ]),
        )}
      />
      <Table
        head={['Repaired|tight', 'When|tight', 'Note', 'Recorded by']}
        rows={delivery.repairs.map(({ node, at, note, by }) => [nodeCell(node), timeText(at), note, by])}
      />
      <Table
        head={['Substitution in|tight', 'Listed serial|mono', 'Fitted serial|mono', 'Approved']}
        rows={delivery.substitutions.map(({ node, listed, found, approvedAt, approvedBy }) => [
          nodeCell(node),
          listed,
          found,
          `${timeText(approvedAt)} by ${approvedBy}`,
        ])}
      />
    </Section>
  );
}
