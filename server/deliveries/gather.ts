import { cachedBy, groupBy, unique } from '../../shared/collections.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { DAY_MS } from '../../shared/units.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import type { InventoryPart } from '../engine/model/digest.ts';
import { isClear } from '../engine/model/outcome.ts';
import type { Profile } from '../engine/model/profile.ts';
import { hasSameLimits } from '../engine/model/profile.ts';
import { type NodeRecord, runsBehind } from '../engine/verdict/record.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { DeliveryEvidence, DeliveryRow } from '../store/deliveries.ts';
import type { Store } from '../store/store.ts';
import type { CountedRun } from './all-nodes.ts';
import { assess } from './assess.ts';
import { burnInOf } from './burn-in.ts';
import type { NodeCase } from './node-status.ts';
import { joinedNamesOf, profileNow } from './terms.ts';

/** Every run on its nodes counts, whoever started it, and so does an earlier one that a verdict still rests on. */
export function membersOf({ terms, createdAt }: DeliveryRow, fleet: Fleet, store: Store) {
  const names = joinedNamesOf(
    terms.nodes.map(({ name }) => name),
    fleet.names(),
  );
  const runsByNode = Object.fromEntries(names.map((name) => [name, runsBehind(fleet.recordOf(name))]));
  return {
    names,
    runsByNode,
    runs: store.acceptance.runs.involving(names, createdAt, unique(Object.values(runsByNode).flat())),
  };
}

/** The runs behind its verdicts that only warned of what the terms now hold firm. Each must be judged again as agreed. */
export function provisionalRunsOf(row: DeliveryRow, fleet: Fleet, store: Store) {
  if (row.terms.profile.provisional.length > 0) return [];
  const { digests } = store.acceptance;
  const agreed = profileNow(row.terms, fleet);
  return unique(Object.values(membersOf(row, fleet, store).runsByNode).flat())
    .filter((id) =>
      digests
        .section(id, 'profiles')
        .some(({ profile }) => profile.provisional.length > 0 && hasSameLimits(profile, agreed)),
    )
    .map((id) => ({ id, ifAgreed: digests.optionalSection(id, 'ifAgreed') }));
}

const once = <T>(compute: () => T): (() => T) => {
  let answer: { value: T } | undefined;
  return () => {
    answer ??= { value: compute() };
    return answer.value;
  };
};

/** Assesses an open delivery, whose finished runs must have their digests. */
export function gather(row: DeliveryRow, fleet: Fleet, store: Store, nowMs: number): DeliveryEvidence {
  const { name, createdAt, createdBy } = row;
  const terms = { ...row.terms, profile: profileNow(row.terms, fleet) };
  const { digests, runs: index } = store.acceptance;
  const { names, runsByNode, runs: summaries } = membersOf(row, fleet, store);
  const members = new Set(names);
  const since = [createdAt, summaries[0]?.startedAt ?? createdAt].sort()[0] ?? createdAt;
  const repairs = store.operations.repairs().filter(({ node, at }) => members.has(node) && at >= since);
  const repairsByNode = groupBy(repairs, ({ node }) => node);

  const runs = summaries.map((summary): CountedRun => {
    const underTerms = () =>
      digests.section(summary.id, 'profiles').filter(({ profile }) => hasSameLimits(profile, terms.profile));
    return {
      summary,
      tested: once(() => new Set(underTerms().flatMap(({ hostlist }) => expandHostlist(hostlist)))),
      together: once(() => digests.section(summary.id, 'allNodes')),
      groupFigures: once(() => digests.section(summary.id, 'groupFigures')),
      everyPair: once(
        () =>
          new Set(
            [digests.optionalSection(summary.id, 'everyPair') || []].flat().flatMap((list) => expandHostlist(list)),
          ),
      ),
      fabric: once(() =>
        index.fabricOf(summary.id).filter(({ nodes }) => nodes?.some((node) => members.has(node)) ?? true),
      ),
    };
  });
  const readings = groupBy(
    summaries.flatMap(({ id, startedAt, hostlist }) =>
      expandHostlist(hostlist).map((node) => {
        const inventory = once(() => digests.inventoryOf(id, node));
        return { node, id, at: startedAt, inventory, parts: () => inventory()?.parts ?? [] };
      }),
    ),
    ({ node }) => node,
  );

  const gapsIfAgreed = new Map(
    provisionalRunsOf(row, fleet, store).flatMap(({ id, ifAgreed }) =>
      (ifAgreed ?? []).flatMap(({ check, reason, hostlist }) =>
        expandHostlist(hostlist).map((node) => [`${id} ${node} ${check}`, reason]),
      ),
    ),
  );

  function shortOfTerms(node: string, { profile, outcomes }: NodeRecord): string | null {
    if (!hasSameLimits(profile, terms.profile))
      return `it was last tested under ${profile.name || 'no profile'}, whose limits are not the agreed ones`;
    const mayOnlyWarn = profile.provisional.length > terms.profile.provisional.length;
    for (const { run, check, findings } of outcomes.filter(isClear)) {
      // Live health keeps no evidence to judge again.
      const isLiveWarning =
        run === null && mayOnlyWarn && CATALOGUE.checkWithId(check)?.limits[0] && check !== 'kernel';
      const reason = isLiveWarning ? findings[0]?.message : gapsIfAgreed.get(`${run} ${node} ${check}`);
      if (reason) return `${check} passed only while its limits were provisional: ${reason}`;
    }
    return null;
  }

  const withPlan = cachedBy((profile: Profile) => ({ ...profile, plan: terms.plan }));
  const isLapsed = (node: string, { outcomes }: NodeRecord) =>
    outcomes.some(
      ({ check, run, atMs }) =>
        check === 'burn-in' &&
        (gapsIfAgreed.has(`${run} ${node} ${check}`) || nowMs - atMs >= terms.profile.validForDays * DAY_MS),
    );
  const nodes = names.map((node, position): NodeCase => {
    const record = fleet.recordOf(node);
    const burnIn = terms.plan === 'burn-in' ? burnInOf(record, terms) : null;
    return {
      name: node,
      listed: terms.nodes[position]?.serials ?? [],
      joined: fleet.has(node),
      verdict: fleet.verdictOf(
        node,
        record.profile.plan === terms.plan ? undefined : { ...record, profile: withPlan(record.profile) },
      ),
      shortOfTerms: shortOfTerms(node, record) ?? burnIn?.shortfall ?? null,
      burnIn:
        burnIn &&
        (hasSameLimits(record.profile, terms.profile) && !isLapsed(node, record)
          ? burnIn
          : { ...burnIn, seconds: null }),
      ranWithOthers: record.outcomes.some((each) => each.check === 'nccl.all-nodes' && isClear(each)),
      readings: readings.get(node) ?? [],
      repairs: repairsByNode.get(node) ?? [],
    };
  });

  function isUnchangedSince(runId: string, node: string): boolean {
    const own = readings.get(node) ?? [];
    const at = own.findIndex(({ id }) => id === runId);
    const latest = own.slice(at + 1).findLast((reading) => reading.parts().length > 0);
    const serialsIn = (parts: InventoryPart[] = []) =>
      parts
        .map(({ serial }) => serial)
        .sort()
        .join();
    if (!latest) return true;
    const then = own[at]?.inventory()?.versions ?? {};
    const isUpgraded = Object.entries(latest.inventory()?.versions ?? {}).some(
      ([name, now]) => (then[name] ?? now) !== now,
    );
    const uuidBefore = (slot: string) => own[at]?.parts().find((part) => part.slot === slot && part.uuid)?.uuid;
    const isSwapped = latest.parts().some(({ slot, uuid }) => uuid && (uuidBefore(slot) ?? uuid) !== uuid);
    return !isUpgraded && !isSwapped && serialsIn(latest.parts()) === serialsIn(own[at]?.parts());
  }

  const assessment = assess({ name, terms, nodes, runs, repairs, isUnchangedSince });
  return {
    delivery: { name, ...assessment, terms, signature: null, createdAt, createdBy, simulated: store.simulated },
    verdicts: nodes.filter(({ joined }) => joined).map(({ verdict }) => verdict),
    runsByNode,
  };
}
