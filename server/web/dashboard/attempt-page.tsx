import { stripVTControlCharacters } from 'node:util';
import { groupBy, groupsOf } from '../../../shared/collections.ts';
import { rawTextOf } from '../../../shared/facts/envelope.ts';
import { tryParseJson } from '../../../shared/formats/json.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { stageText } from '../../../shared/stages.ts';
import { oneLine } from '../../../shared/text.ts';
import { formatSize, KiB } from '../../../shared/units.ts';
import { CATALOGUE } from '../../engine/catalogue.ts';
import { railName } from '../../engine/model/part.ts';
import type { Services } from '../../http/api.ts';
import { Refusal } from '../../refusal.ts';
import { attemptSummaryOf, placeOfAttempt } from '../../report/attempts.ts';
import type { Store } from '../../store/store.ts';
import { sentence, timeText } from '../format.ts';
import { FactList } from '../parts/basics.tsx';
import { FigureTables } from '../parts/figures.tsx';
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

/** A column for each GPU or port, with a figure that missed a limit of the run marked. */
function Figures({ store, run, summary }: { store: Store; run: string; summary: ReturnType<typeof attemptSummaryOf> }) {
  const [node = ''] = summary.nodes;
  const own = store.acceptance.digests.figuresOf(run, node);
  const infos = own
    ? store.acceptance.digests.section(run, 'measures').filter(({ profile }) => profile === own.profile)
    : [];
  const measures = groupsOf(summary.values, ({ figure, label }) => `${figure} ${label}`).map((alike) => {
    const [{ figure, label, unit, part }] = alike;
    const values = Object.fromEntries(alike.map(({ part = '', value }) => [part, value]));
    // A group of nodes is held to other limits than one node is.
    const key =
      part ?? (summary.rail === undefined ? (summary.nodes.length === 1 ? '' : null) : railName(summary.rail));
    const candidates = infos.filter(
      ({ id, check, figure: other }) =>
        other === figure &&
        key !== null &&
        Object.hasOwn(own?.values[id] ?? {}, key) &&
        CATALOGUE.benchmarks.some((each) => each.id === check && each.task.kind === summary.kind),
    );
    // Where several benchmarks give this figure, no limit is better than another's.
    const { limits = [], lowerIsBetter = false } = (candidates.length === 1 && candidates[0]) || {};
    return { info: { title: label, unit, limits, lowerIsBetter }, values };
  });
  return <FigureTables measures={measures} />;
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
          ['Stage', stageText(head.stage)],
          ['Nodes', oneLine(compressHostlist(members.map(({ node }) => node)), 200)],
          ['Rail', 'rail' in task && task.rail !== undefined && String(task.rail)],
          ['Started', timeText(head.startedAt)],
          ['Result', summary && [summary.result, summary.detail].filter(Boolean).join(': ')],
        ]}
      />
      {summary && <Figures store={store} run={run} summary={summary} />}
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
