import { stripVTControlCharacters } from 'node:util';
import { groupBy } from '../../../shared/collections.ts';
import { rawTextOf } from '../../../shared/facts/envelope.ts';
import { tryParseJson } from '../../../shared/formats/json.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { oneLine } from '../../../shared/text.ts';
import { formatSize, KiB } from '../../../shared/units.ts';
import type { Services } from '../../http/api.ts';
import { Refusal } from '../../refusal.ts';
import { attemptSummaryOf, placeOfAttempt } from '../../report/attempts.ts';
import { figureText, sentence, timeText, unitText } from '../format.ts';
import { FactList } from '../parts/basics.tsx';
import { LINKS, type View } from './layout.tsx';

const MAX_SHOWN_LENGTH = 256 * KiB;

function Output({ title, text, open }: { title: string; text: string; open?: boolean }) {
  const isCut = text.length > MAX_SHOWN_LENGTH;
  return (
    <details open={open}>
      <summary>
        {title} {isCut && <span class="note">its last {formatSize(MAX_SHOWN_LENGTH)}; the bundle has all of it</span>}
      </summary>
      <pre class="raw" tabindex={0}>
        {stripVTControlCharacters(text.slice(-MAX_SHOWN_LENGTH))}
      </pre>
    </details>
  );
}

/** Both ends of a pair. Of a larger group, one node at a time. */
export function attemptView({ store }: Services, run: string, id: string, wanted: string | undefined): View {
  const place = placeOfAttempt(id);
  const head = place && store.acceptance.runs.attemptHead(run, place.round, place.index);
  if (!place || !head) throw new Refusal(404, `run ${oneLine(run, 80)} has no attempt ${oneLine(id, 40)}`);
  const { members, task } = head;
  const ordered = members.toSorted((a, b) => Number(b.node === wanted) - Number(a.node === wanted));
  const shown = members.length <= 2 ? ordered : ordered.slice(0, 1);
  const envelopes = groupBy(
    store.acceptance.runs.factsOf(
      run,
      place.round,
      place.index,
      shown.map(({ node }) => node),
    ),
    ({ node }) => node,
  );
  const whole = members.length <= 2 ? store.evidence.attempt(run, place.round, place.index) : null;
  const summary = whole && attemptSummaryOf(whole.attempt);

  const body = (
    <div>
      <h1>Attempt {id}</h1>
      <FactList
        items={[
          ['Run', <a href={LINKS.run(run)}>{run}</a>],
          ['Stage', head.stage],
          ['Nodes', oneLine(compressHostlist(members.map(({ node }) => node)), 200)],
          ['Rail', 'rail' in task && task.rail !== undefined && String(task.rail)],
          ['Started', timeText(head.startedAt)],
          ['Result', summary && [summary.result, summary.detail].filter(Boolean).join(': ')],
        ]}
      />
      <FactList
        items={(summary?.values ?? []).map(({ label, value, unit }) => [
          label,
          <strong>
            {figureText(value)} {unitText(unit)}
          </strong>,
        ])}
      />
      {shown.length < members.length && (
        <form class="row filters">
          <label>
            Output of
            <select name="node">
              {members.map(({ node }) => (
                <option selected={node === shown[0]?.node}>{node}</option>
              ))}
            </select>
          </label>
          <button type="submit">Show</button>
        </form>
      )}
      {shown.map(({ node, interruption }) => {
        const own = envelopes.get(node) ?? [];
        const facts = Object.fromEntries(own.map(({ kind, json }) => [kind, tryParseJson(json) ?? json]));
        const outputs = own
          .map((envelope) => ({ kind: envelope.kind, text: rawTextOf(envelope) }))
          .filter(({ text }) => text);
        return (
          <section>
            <h2>
              <a href={LINKS.node(node)}>{node}</a>
            </h2>
            {interruption && <p class="banner doubt">{sentence(interruption.message)}</p>}
            {outputs.length === 0 && <p class="note">No raw output is stored.</p>}
            {outputs.map(({ kind, text }, at) => (
              <Output title={kind} text={text} open={at === 0} />
            ))}
            {own.length > 0 && <Output title="What gpugate read from it" text={JSON.stringify(facts, null, 1)} />}
          </section>
        );
      })}
    </div>
  );
  return { title: `Attempt ${id}`, tab: 'Runs', body };
}
