import type { NewChange } from '../../shared/changes.ts';
import { type Clock, every } from '../../shared/clock.ts';
import { groupBy, groupsOf, unique } from '../../shared/collections.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { Log } from '../../shared/log.ts';
import type { NodeVerdict, Run } from '../../shared/verdict.ts';
import type { RunSpec } from '../engine/model/run.ts';
import { EMPTY_RECORD } from '../engine/verdict/record.ts';
import type { Store } from '../store/store.ts';
import type { Fleet } from './fleet.ts';

/** The fabric's findings follow from many nodes, and are not worked out again for each. */
const COMPARE_EVERY_MS = 10_000;

export type ChangeLog = ReturnType<typeof startChangeLog>;

/** The same for the same fault in a later run. No node's name holds a space. */
const placeOf = ({ code, rail, leaf, nodes = [] }: Finding): string =>
  `${code} ${rail ?? ''} ${leaf ?? compressHostlist(nodes)}`;

/**
 * Appends every change of a node's status or gate, of a fabric finding and of the cap, and each run's end, to one log. It compares the present with
 * what the log last said, so that a crash, or a full disk, delays a change and never loses the state that it led to.
 */
export function startChangeLog({ store, fleet, clock, log }: { store: Store; fleet: Fleet; clock: Clock; log: Log }) {
  const nodes = new Map<string, Pick<NodeVerdict, 'status' | 'gate'>>();
  let fabric: Finding[] = [];
  let isFabricCurrent = false;
  let isCapped = false;
  for (const change of store.changes.latest()) {
    if ('node' in change) nodes.set(change.node, { status: change.to, gate: change.gate });
    else if ('cap' in change) isCapped = change.cap === 'exceeded';
    else if ('fabric' in change && change.fabric === 'found') fabric.push(change.finding);
  }

  const unsaved: { subject: string; change: NewChange }[] = [];
  let isWaiting = false;
  const now = () => new Date(clock.nowMs()).toISOString();

  function save(): void {
    try {
      if (unsaved.length > 0) store.changes.add(unsaved);
      unsaved.length = 0;
      isWaiting = false;
    } catch (error) {
      if (!isWaiting) log.error(`changes are kept in memory until the database can be written: ${messageOf(error)}`);
      isWaiting = true;
    }
  }

  function compareNode(node: string, isNews = false): void {
    const { status, gate, findings } = fleet.verdictOf(node);
    const before = nodes.get(node) ?? { status: 'untested', gate: 'allow' };
    if (before.status === status && before.gate === gate && !isNews) return;
    nodes.set(node, { status, gate });
    isFabricCurrent = false;
    unsaved.push({ subject: node, change: { at: now(), node, from: before.status, to: status, gate, findings } });
  }

  function compareFabric(): void {
    const present = isFabricCurrent ? null : fabricFindingsOf(fleet, store);
    if (!present) return;
    const note = (state: 'found' | 'cleared', findings: Finding[], others: Finding[]) => {
      const known = new Set(others.map(placeOf));
      for (const finding of findings.filter((each) => !known.has(placeOf(each))))
        unsaved.push({ subject: placeOf(finding), change: { at: now(), fabric: state, finding } });
    };
    note('cleared', fabric, present);
    note('found', present, fabric);
    fabric = present;
    isFabricCurrent = true;
  }

  function onNode(node: string): void {
    isFabricCurrent = false;
    compareNode(node);
    if (!isWaiting) save();
  }

  function compareCap(): void {
    const { heldBack, failed, limit } = fleet.denialCap();
    if (heldBack > 0 === isCapped) return;
    isCapped = !isCapped;
    unsaved.push({ subject: 'the cap', change: { at: now(), cap: isCapped ? 'exceeded' : 'cleared', failed, limit } });
  }

  /** A batch is told of with its rolling run, and a scheduled run only by what it changed. */
  function onRunEnded({ id: run, state, accepted, reasons, hostlist, batchOf }: Run, { scheduled }: RunSpec): void {
    catchUp();
    if (!batchOf && !scheduled)
      unsaved.push({ subject: 'a run', change: { at: now(), run, state, accepted, reasons, hostlist } });
    save();
  }

  function catchUp(): void {
    compareFabric();
    compareCap();
    save();
  }

  fleet.events.on('verdict', onNode).on('agent', onNode).on('run-ended', onRunEnded);
  for (const node of fleet.names()) compareNode(node);
  catchUp();
  const stop = every(clock, COMPARE_EVERY_MS, catchUp);

  return {
    /** For a warning that should be heard of, though it changes no status. */
    tellOf(node: string): void {
      compareNode(node, true);
      save();
    },

    /** Those that keep some node from a pass. */
    fabricFindings(): readonly Finding[] {
      catchUp();
      return fabric;
    },

    close(): void {
      stop();
      fleet.events.off('verdict', onNode).off('agent', onNode).off('run-ended', onRunEnded);
      save();
    },
  };
}

/** A node's record names the run whose finding holds it up. Null while such a run has not stored its findings yet. */
function fabricFindingsOf(fleet: Fleet, store: Store): Finding[] | null {
  const heldUp = fleet.names().flatMap((node) => {
    const { outcomes } = fleet.verdictOf(node).accepted ? EMPTY_RECORD : fleet.recordOf(node);
    const behind = outcomes.filter(({ cause }) => ['fabric', 'outage', 'shared'].includes(cause?.kind ?? ''));
    return unique(behind.flatMap(({ run }) => run ?? [])).map((run) => ({
      node,
      run,
    }));
  });
  const byRun = [...groupBy(heldUp, ({ run }) => run)];
  if (byRun.some(([run]) => store.acceptance.runs.get(run)?.state === 'running')) return null;
  const findings = byRun.flatMap(([run, own]) => {
    const nodes = new Set(own.map(({ node }) => node));
    return store.acceptance.runs
      .fabricOf(run)
      .filter((finding) => finding.severity !== 'warn' && finding.nodes?.some((node) => nodes.has(node)));
  });
  // A retest of some of the nodes behind a fault finds it again, while the others still name the earlier run.
  return groupsOf(findings, placeOf).map(([first]) => first);
}
