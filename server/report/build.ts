import { groupBy, unique } from '../../shared/collections.ts';
import { distinctFindings, type Finding } from '../../shared/finding.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { oneLine } from '../../shared/text.ts';
import { type NodeVerdict, runSchema } from '../../shared/verdict.ts';
import { VERSION } from '../../shared/version.ts';
import type { RunDigest } from '../engine/model/digest.ts';
import type { Profile } from '../engine/model/profile.ts';
import { Refusal } from '../refusal.ts';
import type { DeliveryEvidence } from '../store/deliveries.ts';
import type { ReadOnlyStore } from '../store/store.ts';
import { inventoryIn, measuresIn } from './figures.ts';
import { judgeAgain } from './judge-again.ts';
import { digestIn, joinedDigest, runIn, sourcesOf } from './load.ts';
import type { RepairItem, Report } from './model.ts';
import { findingsIn, notTestedIn, shortagesIn, waiversIn } from './sections.ts';
import { termResultsOf } from './terms.ts';

export type ReportSubject =
  | { kind: 'run'; id: string; profile?: Profile }
  | { kind: 'delivery'; evidence: DeliveryEvidence; assessedAt: string }
  | { kind: 'node'; view: NodeView; assessedAt: string };

/** A node as it stands now, which its page and its report both show. */
export interface NodeView {
  verdict: NodeVerdict;
  /** The runs that its verdict rests on, the oldest first. */
  runs: string[];
  /** The fabric's faults that hold it up. */
  fabric: Finding[];
  /** How it differs from the list of a delivery that is not yet signed. */
  shortages: RepairItem[];
}

type Basics = Omit<Report, 'toRepair' | 'notTested' | 'waivers' | keyof ReturnType<typeof sectionsOf>>;

/** With `node`, the report is of that node alone, and serves as its return ticket. */
export function buildReport(store: ReadOnlyStore, subject: ReportSubject, node?: string): Report {
  const { basics, digest } =
    subject.kind === 'run'
      ? ofRun(store, subject)
      : subject.kind === 'node'
        ? ofNode(store, subject)
        : ofDelivery(store, subject);
  const whole = { ...basics, ...sectionsOf(digest) };
  const report = node === undefined ? whole : { ...whole, ...narrowedTo(node, whole) };
  const shortages =
    subject.kind === 'node'
      ? subject.view.shortages
      : shortagesIn(whole.delivery).filter((item) => node === undefined || item.node === node);
  return {
    ...report,
    ...(report.delivery && node === undefined && { terms: termResultsOf({ ...report, delivery: report.delivery }) }),
    toRepair: [...findingsIn(report).filter(({ severity }) => severity === 'fail'), ...shortages],
    notTested: notTestedIn(report.nodes, digest),
    waivers: waiversIn(report.nodes),
  };
}

function sectionsOf(digest: RunDigest | undefined) {
  const { pairMaps = [], sweeps = [], allNodes = [], groupFigures = [], software = [], commands = [] } = digest ?? {};
  return { pairMaps, sweeps, allNodes, groupFigures, software, commands };
}

function ofRun(store: ReadOnlyStore, { id, profile }: { id: string; profile?: Profile }) {
  const original = runIn(store, id);
  const other = profile && judgeAgain(store, original, profile);
  const { nodes, fabric, ...summary } = other ? runSchema.parse(other.run) : original;
  const digest = other?.digest ?? joinedDigest(sourcesOf(original).map((source) => digestIn(store, source)));
  const basics: Basics = {
    kind: 'run',
    id,
    state: summary.state,
    accepted: summary.accepted,
    reasons: summary.reasons,
    simulated: summary.simulated,
    createdAt: summary.endedAt ?? summary.startedAt,
    judged: other && { profile: other.run.judgedUnder, changes: other.run.changes },
    runs: [summary],
    nodes,
    fabric,
    measures: measuresIn([digest]),
    pairsRun: id,
    inventory: inventoryIn([digest]),
    profiles: digest.run.profiles,
    versions: { judgedBy: [digest.run.version], reportedBy: VERSION },
  };
  return { basics, digest: digest.run };
}

function ofNode(store: ReadOnlyStore, { view, assessedAt }: { view: NodeView; assessedAt: string }) {
  const { verdict, fabric, shortages } = view;
  const runs = view.runs.flatMap((id) => store.acceptance.runs.get(id) ?? []);
  const digests = runs.map(({ id }) => digestIn(store, id));
  // The pairs that show its fault, or else its last.
  const cited = runs.findIndex(({ id }) => id === [...verdict.findings, ...fabric][0]?.run);
  const shown = cited < 0 ? runs.length - 1 : cited;
  const basics: Basics = {
    kind: 'node',
    id: verdict.name,
    state: verdict.status,
    accepted: verdict.accepted && shortages.length === 0,
    reasons: shortages.map(({ message }) => message),
    simulated: verdict.simulated,
    createdAt: assessedAt,
    runs,
    nodes: [verdict],
    fabric,
    measures: measuresIn(digests),
    pairsRun: runs[shown]?.id ?? null,
    inventory: inventoryIn(digests),
    profiles: digests.at(-1)?.run.profiles ?? [],
    versions: { judgedBy: unique(digests.map(({ run }) => run.version)), reportedBy: VERSION },
  };
  return { basics, digest: digests[shown]?.run };
}

function ofDelivery(
  store: ReadOnlyStore,
  { evidence, assessedAt }: { evidence: DeliveryEvidence; assessedAt: string },
) {
  const { delivery, verdicts, runsByNode } = evidence;
  const behind = groupBy(Object.values(runsByNode).flat(), (id) => id);
  // Until all nodes have run together, the run that most verdicts rest on stands for the fabric.
  const [widest] = [...behind].sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
  const pairsRun = delivery.allNodes?.run ?? widest ?? null;
  const digests = new Map(
    delivery.runs.filter(({ id }) => behind.has(id) || id === pairsRun).map(({ id }) => [id, digestIn(store, id)]),
  );
  const ids = new Map([...digests].map(([id, digest]) => [digest, id]));
  const since = pairsRun ? delivery.runs.slice(delivery.runs.findIndex(({ id }) => id === pairsRun)) : [];
  const members = new Set(verdicts.map(({ name }) => name));
  const basics: Basics = {
    kind: 'delivery',
    id: delivery.name,
    state: delivery.state,
    accepted: delivery.accepted,
    reasons: delivery.reasons,
    simulated: delivery.simulated,
    createdAt: delivery.signature?.at ?? assessedAt,
    delivery,
    runs: delivery.runs,
    nodes: verdicts,
    fabric: distinctFindings(since.flatMap(({ id }) => store.acceptance.runs.fabricOf(id))).filter(
      ({ nodes }) => nodes?.some((node) => members.has(node)) ?? true,
    ),
    measures: measuresIn(
      [...digests.values()],
      (digest, node) => members.has(node) && (runsByNode[node]?.includes(ids.get(digest) ?? '') ?? false),
    ),
    pairsRun,
    inventory: inventoryIn([...digests.values()]).filter(({ node }) => members.has(node)),
    profiles: [{ profile: delivery.terms.profile, hostlist: compressHostlist(delivery.nodes.map(({ name }) => name)) }],
    versions: { judgedBy: unique([...digests.values()].map(({ run }) => run.version)), reportedBy: VERSION },
  };
  return { basics, digest: digests.get(pairsRun ?? '')?.run };
}

/** The other nodes' figures stay, as what the node is compared with. */
function narrowedTo(node: string, report: Basics & Pick<Report, 'pairMaps'>) {
  const { kind, id, delivery } = report;
  const verdict = report.nodes.find(({ name }) => name === node);
  const listed = delivery?.nodes.find(({ name }) => name === node);
  if (!verdict && !listed) throw new Refusal(404, `the ${kind} ${id} has no node ${oneLine(node, 80)}`);
  const reason = listed ? listed.reason : verdict?.reason;
  const inventory = report.inventory.filter((each) => each.node === node);
  const isOwn = (each: { node: string }) => each.node === node;
  // A cancelled run leaves a node its earlier pass, and has not earned it one.
  const against = kind === 'node' ? report.reasons : report.state === 'cancelled' ? ['the run was cancelled'] : [];
  return {
    node,
    accepted: listed ? listed.standing === 'accepted' : verdict?.accepted === true && against.length === 0,
    reasons: [...(reason ? [reason] : []), ...against],
    delivery: delivery && {
      ...delivery,
      nodes: listed ? [listed] : [],
      repairs: delivery.repairs.filter(isOwn),
      substitutions: delivery.substitutions.filter(isOwn),
    },
    nodes: verdict ? [verdict] : [],
    fabric: report.fabric.filter(({ nodes }) => nodes?.includes(node)),
    measures: report.measures.filter(({ values }) => Object.hasOwn(values, node)),
    pairMaps: report.pairMaps
      .map((map) => ({ ...map, pairs: map.pairs.filter(({ nodes }) => nodes.includes(node)) }))
      .filter(({ pairs }) => pairs.length > 0),
    inventory,
    profiles: report.profiles.filter(({ hostlist }) => expandHostlist(hostlist).includes(node)),
  };
}
