import { groupsOf, unique } from '../../../shared/collections.ts';
import { bySeverity, type Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { plural } from '../../../shared/text.ts';
import { railName } from '../../engine/model/part.ts';
import type { RepairItem, Report } from '../../report/model.ts';
import { countText, sentence, timeText, withUnit } from '../format.ts';
import { Badge, badgeOf, breakable, FactList, Linked, type Links, Prose, Table } from './basics.tsx';

const MAX_EVIDENCE_LINES = 6;
/** A longer one would make its narrow column a page high. */
const MAX_HOSTLIST_CHARS = 80;

function Evidence({ item, links, all }: { item: RepairItem; links?: Links; all?: boolean }) {
  const shown = all ? item.evidence : item.evidence.slice(0, MAX_EVIDENCE_LINES);
  const lineOf = (line: string) => {
    const [, attempt, rest] = /^attempt (\d+\.\d+)(:.*)$/s.exec(line) ?? [];
    if (!attempt || !item.run || !links) return <li>{line}</li>;
    return (
      <li>
        <a href={links.attempt(item.run, attempt, item.node)}>attempt {attempt}</a>
        {rest}
      </li>
    );
  };
  return (
    <ul class="evidence">
      {shown.map(lineOf)}
      {item.evidence.length > shown.length && <li>and {item.evidence.length - shown.length} more</li>}
    </ul>
  );
}

export const placeText = ({ leaf, rail }: Pick<Finding, 'leaf' | 'rail'>) =>
  [leaf, rail === undefined ? '' : railName(rail)].filter(Boolean).join(', ');

/** One card for each finding: the part, its serial, observed against required, the remedy and the evidence. */
export function FindingCards({
  items,
  links,
  allEvidence,
}: {
  items: readonly RepairItem[];
  links?: Links;
  allEvidence?: boolean;
}) {
  return (
    <div class="findings">
      {items.map((item) => (
        <article class={`finding ${badgeOf(item.severity).tone}`}>
          <header>
            <h3>{item.node ? <Linked href={links?.node(item.node)}>{item.node}</Linked> : 'The fabric'}</h3>
            <Badge state={item.severity} />
            <code>{item.code}</code>
            {item.run && (
              <span class="note">
                run <Linked href={links?.run(item.run)}>{item.run}</Linked>
              </span>
            )}
          </header>
          <p>{sentence(item.message)}</p>
          <FactList
            items={[
              ['Part', item.part],
              ['Place', placeText(item)],
              ['Cabled to', item.farEnd],
              [
                item.code === 'delivery.serial'
                  ? 'Listed serial'
                  : item.part && item.code !== 'gpu.count'
                    ? 'Serial'
                    : 'Node serial',
                item.serial && <code>{item.serial}</code>,
              ],
              ['Observed', item.observed !== undefined && <strong>{withUnit(item.observed, item.unit)}</strong>],
              [
                Number(item.observed) > Number(item.expected) ? 'Allowed' : 'Required',
                withUnit(item.expected, item.unit),
              ],
              ['Holds up', item.nodes && compressHostlist(item.nodes)],
            ]}
          />
          <p>
            <strong>Remedy.</strong> <Prose text={item.remedy} />
          </p>
          <Evidence item={item} links={links} all={allEvidence && item.node !== null} />
        </article>
      ))}
    </div>
  );
}

/** The same in brief, with the rest on demand. */
export const FaultTable = ({ items, links }: { items: readonly RepairItem[]; links: Links }) => (
  <Table
    head={['Where|tight', 'Finding|tight', 'What was found']}
    rows={items.map((item) => [
      item.node ? <a href={links.node(item.node)}>{item.node}</a> : (item.leaf ?? 'the fabric'),
      <code>{item.code}</code>,
      <details class="fault">
        <summary>{sentence(item.message)}</summary>
        <p>
          <strong>Remedy.</strong> <Prose text={item.remedy} />
        </p>
        <Evidence item={item} links={links} />
      </details>,
    ])}
  />
);

/** Errors and warnings, a row for each code, since one cause often shows on many nodes. */
export function OtherFindings({ items }: { items: readonly RepairItem[] }) {
  const rows = groupsOf(items.toSorted(bySeverity), ({ severity, code }) => `${severity} ${code}`).map((group) => {
    const [{ severity, code, message, remedy, node }] = group;
    const hostlist = compressHostlist(group.flatMap((item) => item.node ?? []));
    const isLong = hostlist.length > MAX_HOSTLIST_CHARS;
    return [
      <Badge state={severity} />,
      isLong ? plural(unique(group.map((item) => item.node)).length, 'node') : hostlist || 'no single node',
      <div>
        <code>{code}</code>{' '}
        {group.every((item) => item.message === message)
          ? message
          : `${countText(group.length)} findings, such as on ${node ?? 'the fabric'}: ${message}`}
        <div class="note">
          <Prose text={remedy} />
        </div>
        {isLong && <div class="note">{breakable(hostlist)}</div>}
      </div>,
    ];
  });
  return <Table head={['Kind|tight', 'Nodes|hosts', 'Finding']} rows={rows} />;
}

export const WaiverTable = ({ waivers }: { waivers: Report['waivers'] }) => (
  <Table
    head={['Waiver|tight', 'Nodes|hosts', 'Excuses', 'Reason', 'Author', 'Expires|tight']}
    rows={waivers.map(({ id, hostlist, codes, part, excuses, reason, author, expiresAt }) => [
      <code>{id}</code>,
      hostlist,
      <div>
        <code>{codes.join(', ')}</code> {part}
        <ul class="evidence">
          {excuses.slice(0, MAX_EVIDENCE_LINES).map((line) => (
            <li>{line}</li>
          ))}
          {excuses.length === 0 && <li>nothing now</li>}
          {excuses.length > MAX_EVIDENCE_LINES && <li>and {excuses.length - MAX_EVIDENCE_LINES} more</li>}
        </ul>
      </div>,
      reason,
      author,
      timeText(expiresAt),
    ])}
  />
);

export const NotTestedTable = ({ rows }: { rows: Report['notTested'] }) => (
  <Table
    head={['Nodes|hosts', 'Checks', 'Why|wide', 'Required|tight']}
    rows={rows.map(({ hostlist, checks, reason, required }) => [
      hostlist,
      checks.join(', '),
      reason,
      required ? <strong>yes</strong> : 'no',
    ])}
  />
);
