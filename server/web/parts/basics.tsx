import type { Child } from 'hono/jsx';
import { oneLine } from '../../../shared/text.ts';
import type { Run } from '../../../shared/verdict.ts';
import { countText, sentence } from '../format.ts';

/** Each has a sign and a word of its own, so that nothing is told by colour alone. */
const BADGES = {
  pass: ['good', '✓', 'pass'],
  accepted: ['good', '✓', 'accepted'],
  met: ['good', '✓', 'met'],
  ready: ['good', '✓', 'ready to sign'],
  signed: ['good', '✓', 'signed'],
  fail: ['bad', '✕', 'fail'],
  failed: ['bad', '✕', 'failed'],
  refused: ['bad', '✕', 'not accepted'],
  'wrong-parts': ['bad', '≠', 'wrong parts'],
  missing: ['bad', '∅', 'missing'],
  inconclusive: ['doubt', '?', 'inconclusive'],
  error: ['doubt', '?', 'not settled'],
  pending: ['doubt', '?', 'pending'],
  open: ['doubt', '?', 'open'],
  warn: ['doubt', '!', 'warning'],
  waived: ['doubt', '!', 'waived'],
  quarantined: ['bad', '⊘', 'quarantined'],
  maintenance: ['stale', '⚒', 'in maintenance'],
  expired: ['stale', '↻', 'expired'],
  running: ['stale', '▶', 'running'],
  untested: ['none', '–', 'untested'],
  cancelled: ['none', '–', 'cancelled'],
} as const;

export type ShownState = keyof typeof BADGES;

export function badgeOf(state: ShownState) {
  const [tone, sign, word] = BADGES[state];
  return { tone, sign, word };
}

export const runStateOf = ({ state, accepted }: Pick<Run, 'state' | 'accepted'>): ShownState =>
  state !== 'done' ? state : accepted ? 'accepted' : 'refused';

export function Badge({ state, count }: { state: ShownState; count?: number }) {
  const { tone, sign, word } = badgeOf(state);
  return (
    <span class={`badge ${tone}`}>
      <span aria-hidden="true">{sign}</span> {count === undefined ? word : `${countText(count)} ${word}`}
    </span>
  );
}

/** Where things lead in the dashboard. A report has no links. */
export interface Links {
  node(name: string): string;
  run(id: string): string;
  attempt(run: string, attempt: string, node?: string | null): string;
}

export const Linked = ({ href, children }: { href?: string; children: Child }) =>
  href ? <a href={href}>{children}</a> : <span>{children}</span>;

export const Section = ({
  id,
  title,
  note,
  children,
}: {
  id: string;
  title: string;
  note?: Child;
  children?: Child;
}) => (
  <section id={id}>
    <h2>{title}</h2>
    {note && <p class="note">{note}</p>}
    {children}
  </section>
);

/** A hostlist breaks after its commas, and not inside a number. */
export const breakable = (hostlist: string) => hostlist.split(/(?<=,)/).flatMap((piece) => [piece, <wbr />]);

/** A heading may name its column's classes after a bar, as in "Observed|number". */
export function Table({ head, rows }: { head: string[]; rows: Child[][] }) {
  const columns = head.map((each) => each.split('|'));
  // On a phone, a table of words becomes a list of cards. One of figures scrolls.
  const isWide = columns.some(([, kind]) => kind?.includes('number'));
  return rows.length === 0 ? null : (
    <div class={isWide ? 'scroll' : 'scroll cards'} tabindex={isWide ? 0 : undefined}>
      <table>
        <thead>
          <tr>
            {columns.map(([title, kind]) => (
              <th scope="col" class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr>
              {row.map((cell, column) => (
                <td class={columns[column]?.[1]} data-title={isWide ? undefined : columns[column]?.[0]}>
                  {columns[column]?.[1] === 'hosts' && typeof cell === 'string' && cell ? breakable(cell) : cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Pairs without a value are left out. */
export const FactList = ({ items }: { items: [string, Child][] }) => (
  <dl class="facts">
    {items
      .filter(([, value]) => value)
      .map(([name, value]) => (
        <div>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

/** Sets `commands` in backticks as code. */
export const Prose = ({ text }: { text: string }) => (
  <span class="prose">{text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? <code>{piece}</code> : piece))}</span>
);

export function Banner({ state, title, reasons }: { state: ShownState; title: string; reasons: readonly string[] }) {
  const { tone, sign } = badgeOf(state);
  return (
    <div class={`banner ${tone}`}>
      <p class="headline">
        <span class="sign" aria-hidden="true">
          {sign}
        </span>{' '}
        {title}
      </p>
      {reasons.length > 0 && (
        <ul>
          {reasons.map((reason) => (
            <li>{sentence(oneLine(reason))}</li>
          ))}
        </ul>
      )}
    </div>
  );
}
