import { groupBy, unique } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import { rawTextOf } from '../../shared/facts/envelope.ts';
import { tryParseJson } from '../../shared/formats/json.ts';
import { FORMAT_FILES } from '../../shared/reports.ts';
import { attemptId } from '../engine/model/run.ts';
import type { ReadOnlyStore } from '../store/store.ts';
import type { BundleFile } from './bundle.ts';
import { runIn, sourcesOf, specIn } from './load.ts';
import type { Report } from './model.ts';
import { type Pages, render, TEXT_FORMATS } from './renderers.ts';
import { findingsIn } from './sections.ts';

const READ_ME = `An evidence bundle made by gpugate.

report.html             The report; report.json, report.csv and report.xml (JUnit) say the same.
runs/RUN/run.json       A run's verdicts, and spec.json what it was asked to do.
runs/RUN/attempts/      Each attempt's task and facts, under the number that findings cite.
runs/RUN/raw/NODE/      What the tools printed, as ATTEMPT-KIND.txt.

To check that nothing has changed since the server signed it, get ca.pem from the server's owner:

  gpugate verify BUNDLE --ca ca.pem

or, in this folder, without gpugate:

  openssl verify -CAfile ca.pem signer.pem
  openssl x509 -in signer.pem -noout -ext extendedKeyUsage | grep 'Code Signing'
  openssl dgst -sha256 -verify <(openssl x509 -in signer.pem -pubkey -noout) -signature manifest.sig manifest.json
  jq -r '.files | to_entries[] | "\\(.value)  \\(.key)"' manifest.json | sha256sum --check --quiet
`;

/** An agent names the kind of a fact, and must not choose a path by it. */
const safe = (name: string) => name.replace(/[^\w.-]/g, '_').slice(0, 64);

/** The report in every format, and all the evidence behind it. */
export function* bundleFilesOf(store: ReadOnlyStore, report: Report, pages: Pages): Generator<BundleFile> {
  yield ['README.txt', READ_ME];
  for (const format of TEXT_FORMATS) yield [`report${FORMAT_FILES[format].extension}`, render(report, format, pages)];

  // A delivery lists the batches that had its nodes, and holds no others.
  const whole = unique(report.runs.flatMap((run) => [run.id, ...(report.kind === 'run' ? sourcesOf(run) : [])]));
  for (const id of whole) yield* runFiles(store, id, report.node === undefined ? null : [report.node]);
  // A failure stands until it is retested, so a finding may come from an earlier run.
  const earlier = findingsIn(report).filter(({ run }) => run && !whole.includes(run) && store.acceptance.runs.get(run));
  for (const [id = '', items] of groupBy(earlier, ({ run }) => run))
    yield* runFiles(store, id, unique(items.flatMap(({ node }) => node ?? [])));
}

/** With `only`, those nodes' share of the run, and their partners' side of each pair. */
function* runFiles(store: ReadOnlyStore, id: string, only: string[] | null): Generator<BundleFile> {
  const index = store.acceptance.runs;
  const places = only ? only.flatMap((node) => index.attemptsIn(id, { node })) : index.attemptsIn(id);
  if (only && places.length === 0) return;
  const run = runIn(store, id);
  yield [
    `runs/${id}/run.json`,
    JSON.stringify({ ...run, nodes: run.nodes.filter(({ name }) => only?.includes(name) ?? true) }, null, 1),
  ];
  yield [`runs/${id}/spec.json`, JSON.stringify(specIn(store, id), null, 1)];

  for (const [name, { round, index: position }] of new Map(places.map((place) => [attemptId(place), place]))) {
    const head = required(index.attemptHead(id, round, position), `attempt ${name}`);
    const nodes = head.members
      .map(({ node }) => node)
      .filter((node) => !only || head.members.length <= 2 || only.includes(node));
    const envelopes = index.factsOf(id, round, position, nodes);
    // Facts are copied as they arrived, not parsed and written again.
    const facts = envelopes.map(
      ({ node, kind, version, json }) =>
        `${JSON.stringify({ node, kind, version }).slice(0, -1)},"body":${isJson(json) ? json : JSON.stringify(json)}}`,
    );
    yield [
      `runs/${id}/attempts/${name}.json`,
      `${JSON.stringify({ id: name, ...head }).slice(0, -1)},"facts":[\n${facts.join(',\n')}\n]}\n`,
    ];
    for (const [path, own] of groupBy(
      envelopes,
      ({ node, kind }) => `runs/${id}/raw/${safe(node)}/${name}-${safe(kind)}.txt`,
    )) {
      const raw = own.map(rawTextOf).join('');
      if (raw) yield [path, raw];
    }
  }
}

const isJson = (text: string) => tryParseJson(text) !== undefined;
