import { raw } from 'hono/html';
import { unique } from '../../shared/collections.ts';
import type { Condition } from '../../shared/delivery.ts';
import { markOn } from '../../shared/node-notes.ts';
import { hasExcused } from '../../shared/operations.ts';
import { oneLine, plural } from '../../shared/text.ts';
import { type Report, titleOf } from '../report/model.ts';
import { findingsIn, rowsOfNodes } from '../report/sections.ts';
import { Distributions, Groups, Pairs, Sweeps } from './charts/sections.tsx';
import { countText, timeText, tookText } from './format.ts';
import { Banner, FactList, Section, Table } from './parts/basics.tsx';
import { Conditions, DeliveryHistory, TermTable, termsFactsOf } from './parts/delivery.tsx';
import { FindingCards, NotTestedTable, OtherFindings, WaiverTable } from './parts/findings.tsx';
import { Counts, Grid } from './parts/grid.tsx';
import { Configuration, Serials } from './parts/inventory.tsx';
import { ProfileTable } from './parts/profile.tsx';
import { NodeNotes, standingFactsOf } from './parts/standing.tsx';
import { ICON, printStyleOf, STYLE } from './style.ts';

/** The file loads nothing and runs nothing, wherever it is opened. */
const POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

const MAX_GAPS = 3;

function Summary({ report }: { report: Report }) {
  const { delivery, judged, node, accepted } = report;
  const [run] = report.runs;
  const leaves = new Map(report.inventory.map((each) => [each.node, each.leaf]));
  const marks = new Map(report.nodes.map((each) => [each.name, markOn(each)]));
  const tiles = rowsOfNodes(report).map(({ name, status, reason }) => ({
    name,
    state: status,
    mark: marks.get(name),
    reason,
    group: leaves.get(name) ?? null,
  }));
  const [verdict] = node ? report.nodes : [];
  const isTicket = node !== undefined && report.toRepair.some((item) => item.node === node);
  const isRefused = node ? isTicket : delivery ? delivery.state === 'refused' : report.toRepair.length > 0;
  const title = accepted
    ? `Accepted${delivery && !node ? (delivery.signature ? ' and signed' : ', not yet signed') : ''}`
    : isRefused
      ? 'Not accepted'
      : node && report.fabric.some(({ severity }) => severity !== 'warn')
        ? 'No verdict: held up by a fault outside this node'
        : 'Not accepted: no verdict yet';
  const waived = report.nodes.filter(({ waivers }) => waivers.some(hasExcused)).length;
  const removed = unique(report.profiles.flatMap(({ profile }) => Object.keys(profile.removed ?? {})));
  const unread = unique(report.inventory.flatMap((each) => each.unread ?? []));
  const grounds = [
    delivery && !node
      ? 'every condition of the terms is met'
      : `${node ? 'it' : tiles.length === 1 ? 'the node' : `all ${countText(tiles.length)} nodes`} passed every check that the profile requires`,
    ...(waived > 0 ? [`${plural(waived, 'verdict')} rest${waived === 1 ? 's' : ''} on a waiver`] : []),
  ];
  // With no fault to show, what was left out is the reason.
  const gaps = (isRefused || delivery || node ? [] : report.notTested.filter(({ required }) => required))
    .slice(0, MAX_GAPS)
    .map(({ hostlist, reason }) => `not measured on ${oneLine(hostlist, 80)}: ${reason}`);
  // The table of conditions gives these in full.
  const briefs: Partial<Record<Condition['id'], string>> = {
    'all-nodes': 'all nodes have not yet passed together',
    limits: 'some limits are still provisional',
  };
  const inBrief = (reason: string) =>
    briefs[delivery?.conditions.find(({ text }) => text === reason)?.id ?? 'nodes'] ?? reason;

  return (
    <div class={node ? 'summary' : 'summary page'}>
      <p class="kicker">gpugate {isTicket ? 'return ticket' : 'acceptance report'}</p>
      <h1>{titleOf(report)}</h1>
      {delivery?.terms.description && <p>{delivery.terms.description}</p>}
      {report.simulated && <p class="notice">Simulated. No real hardware was measured.</p>}
      {removed.length > 0 && (
        <p class="notice">
          The profile removes {plural(removed.length, 'inherited limit')}: {oneLine(removed.join(', '), 300)}
        </p>
      )}
      {unread.length > 0 && <p class="notice">Not checked, since only root can read them: {unread.join(', ')}.</p>}
      {judged && (
        <p class="notice">
          The stored evidence, judged again under the profile {judged.profile}. The run's own verdicts stand;{' '}
          {judged.changes.length} of them would change.
        </p>
      )}
      {node && report.kind === 'run' && (
        <p class="notice">The node as this one run left it. Its status may have changed since.</p>
      )}
      <Banner
        state={accepted ? 'accepted' : isRefused ? 'refused' : 'pending'}
        title={title}
        reasons={accepted ? grounds : [...report.reasons.map(inBrief), ...gaps]}
      />
      {report.kind === 'node' && verdict && <NodeNotes node={verdict} />}
      <FactList
        items={
          report.kind === 'node' && verdict
            ? [...standingFactsOf(verdict), ['As of', timeText(report.createdAt)]]
            : delivery
              ? [...termsFactsOf(delivery), ['As of', !delivery.signature && timeText(report.createdAt)]]
              : [
                  ['Nodes', node ?? oneLine(run?.hostlist ?? '', 120)],
                  ['Profile', report.profiles.map(({ profile }) => profile.name || 'none').join(', ')],
                  [
                    'Inferred from the fleet',
                    unique(report.nodes.flatMap(({ inferred }) => inferred ?? [])).join('; '),
                  ],
                  ['Plan', run?.plan],
                  ['Started', run && timeText(run.startedAt)],
                  ['Took', run && tookText(run)],
                ]
        }
      />
      {report.terms && <TermTable terms={report.terms} />}
      {delivery && !node && <Conditions delivery={delivery} />}
      {!node && <Counts tiles={tiles} />}
      {!node && <Grid tiles={tiles} />}
    </div>
  );
}

function Page({ report }: { report: Report }) {
  const { delivery, toRepair, notTested, waivers, inventory, versions, commands } = report;
  const others = findingsIn(report).filter(({ severity }) => severity !== 'fail');
  const unchecked = delivery?.terms.uncheckedSerials ?? [];
  return (
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta http-equiv="Content-Security-Policy" content={POLICY} />
        <title>{`${titleOf(report)}: ${report.accepted ? 'accepted' : 'not accepted'}${report.simulated ? ' (simulated)' : ''}`}</title>
        <link rel="icon" href={ICON} />
        <style>{raw(STYLE + printStyleOf(`${titleOf(report)}${report.simulated ? ' (simulated)' : ''}`))}</style>
      </head>
      <body>
        <main class="report">
          <Summary report={report} />
          <Section id="repair" title="Parts to repair" note={toRepair.length === 0 && 'No fault was confirmed.'}>
            <FindingCards items={toRepair} allEvidence={report.node !== undefined} />
          </Section>
          {others.length > 0 && (
            <Section id="other" title="Other findings">
              <OtherFindings items={others} />
            </Section>
          )}
          <Distributions report={report} />
          <Pairs report={report} />
          {!report.node && <Sweeps report={report} />}
          {!report.node && <Groups report={report} />}
          <Section id="inventory" title="Inventory" note={inventory.length === 0 && 'No node has been probed.'}>
            <Configuration inventory={inventory} />
            {inventory.length > 0 && <Serials inventory={inventory} />}
          </Section>
          <Section
            id="not-tested"
            title="Not tested"
            note={
              unchecked.length > 0 && `In the vendor's list, but not compared with anything: ${unchecked.join(', ')}.`
            }
          >
            <NotTestedTable rows={notTested} />
          </Section>
          <Section id="waivers" title="Waivers" note={waivers.length === 0 && 'No verdict rests on a waiver.'}>
            <WaiverTable waivers={waivers} />
          </Section>
          {delivery && <DeliveryHistory delivery={delivery} />}
          <Section
            id="profile"
            title="Profile and versions"
            note={`Judged by gpugate ${versions.judgedBy.join(' and ') || versions.reportedBy}; this report is by ${versions.reportedBy}. The nodes' versions are in the inventory.`}
          >
            <Table
              head={['Check|tight', 'Ran on', 'Nodes|hosts']}
              rows={report.software.map(({ check, text, hostlist }) => [check, text, hostlist])}
            />
            <Table
              head={['Attempt|tight', 'Command line|mono']}
              rows={commands.map(({ attempt, command }) => [attempt, command])}
            />
            {report.profiles.map((each) => (
              <ProfileTable {...each} />
            ))}
          </Section>
        </main>
      </body>
    </html>
  );
}

export const htmlOf = (report: Report): string => `<!doctype html>\n${<Page report={report} />}\n`;
