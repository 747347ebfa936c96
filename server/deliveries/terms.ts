import { groupBy, isPresent, largestGroup, unique } from '../../shared/collections.ts';
import type { Amendment } from '../../shared/delivery.ts';
import { InputError } from '../../shared/errors.ts';
import { leavesOf } from '../../shared/formats/json.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { withoutTokens } from '../../shared/secrets.ts';
import { PLANS, type Plan } from '../../shared/verdict.ts';
import { describeInferred, expectationsIn, tallyOf, withInferred } from '../engine/judge/infer.ts';
import { leastBurnInSeconds } from '../engine/model/burn-in.ts';
import { needsGpus, needsRdma } from '../engine/model/hardware.ts';
import type { Profile } from '../engine/model/profile.ts';
import { limitAt } from '../engine/model/profile.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { changesIn } from '../report/diff.ts';
import type { Terms } from '../store/deliveries.ts';
import { readVendorList, type VendorList } from './vendor-list.ts';

/** What a request may set. What it leaves out stays as it was. */
export interface TermsChange {
  description?: string;
  nodes?: string[];
  vendorCsv?: string;
  profile?: Profile;
  agreeProvisional?: boolean;
  plan?: Plan;
  durationSeconds?: number;
  pairs?: Terms['pairs'];
  minAccepted?: number | null;
  minAllNodesGBps?: number | null;
}

const recordsOf = (nodes: Terms['nodes'], fleet: Fleet) =>
  joinedNamesOf(
    nodes.map(({ name }) => name),
    fleet.names(),
  ).map(fleet.recordOf);

/** The terms' profile, with what it leaves to the fleet as most of the delivery's nodes have it now. */
export function profileNow({ profile, nodes }: Pick<Terms, 'profile' | 'nodes'>, fleet: Fleet): Profile {
  if (!profile.inferred) return profile;
  const expectedOf = expectationsIn(tallyOf(fleet.names().map((node) => fleet.recordOf(node).equipment)));
  const filled = tallyOf(recordsOf(nodes, fleet).map(({ equipment }) => equipment)).flatMap(
    ({ equipment, nodeCount }) => Array<Profile>(nodeCount).fill(withInferred(profile, expectedOf(equipment))),
  );
  return largestGroup(filled, (each) => describeInferred(each) ?? '')[0] ?? profile;
}

function agreed({ inferred = [], ...profile }: Profile): Profile {
  const unknown = inferred.filter(
    (path) => limitAt(profile, path) === undefined && (needsRdma(profile) || path === 'rdma.ports'),
  );
  if (unknown.length > 0)
    throw new InputError(
      `the nodes have not shown ${unknown.join(' and ')} yet: run them first, or state the ordered values in a profile`,
    );
  return { ...profile, provisional: [] };
}

/** Where none is given: the one that most of its nodes were last tested under. */
function usualProfileOf(nodes: Terms['nodes'], fleet: Fleet): Profile | undefined {
  const tested = recordsOf(nodes, fleet).flatMap(({ profile }) => (profile.name ? profile : []));
  const [usual] = largestGroup(tested, (profile) => `${profile.name} ${describeInferred(profile)}`);
  return usual && { ...usual, chosen: undefined };
}

export function termsAfter(change: TermsChange, fleet: Fleet, former?: Terms): Terms {
  if (change.nodes && change.vendorCsv !== undefined)
    throw new InputError("give either the nodes or the vendor's list, not both");
  const list = listIn(change, former);
  if (!list) throw new InputError("a delivery needs the nodes expected: a hostlist, or the vendor's list");
  const given = change.profile ?? former?.profile ?? usualProfileOf(list.nodes, fleet);
  if (!given) throw new InputError('a delivery needs a profile: name one, or first run its nodes with none');

  const profile = change.agreeProvisional ? agreed(profileNow({ profile: given, nodes: list.nodes }, fleet)) : given;
  const leastPlan = PLANS[Math.max(PLANS.indexOf('standard'), PLANS.indexOf(profile.plan))] ?? 'standard';
  const plan = change.plan ?? (former && !isBelow(former.plan, leastPlan) ? former.plan : leastPlan);
  if (isBelow(plan, leastPlan))
    throw new InputError(`a delivery under the profile ${profile.name} needs at least the ${leastPlan} plan`);
  if (plan === 'burn-in' && !needsGpus(profile)) throw new InputError('a burn-in needs a profile with GPUs');
  if (change.durationSeconds !== undefined && plan !== 'burn-in')
    throw new InputError('a duration is only for the burn-in plan');

  const {
    description = former?.description,
    minAccepted = former?.minAccepted ?? null,
    minAllNodesGBps = former?.minAllNodesGBps ?? null,
  } = change;
  if (change.pairs === 'needed' && profile.pairs === 'all')
    throw new InputError(`the profile ${profile.name} asks for every pair`);
  const count = list.nodes.length;
  if (minAccepted !== null && minAccepted > count)
    throw new InputError(`${minAccepted} nodes cannot pass where only ${count} are expected`);
  if (minAllNodesGBps !== null && (!needsGpus(profile) || count < 2))
    throw new InputError('an all-node floor needs a profile with GPUs, and at least two nodes');
  const leastSeconds = leastBurnInSeconds(profile);
  const seconds = change.durationSeconds ?? former?.durationSeconds ?? leastSeconds;
  if (profile.plan === 'burn-in' && seconds < leastSeconds)
    throw new InputError(
      `no burn-in of ${seconds} s passes the profile ${profile.name}, which asks for ${leastSeconds} s`,
    );
  return {
    description: description && withoutTokens(description),
    amendments: former?.amendments ?? [],
    nodes: list.nodes,
    uncheckedSerials: list.uncheckedSerials,
    profile,
    plan,
    durationSeconds: plan === 'burn-in' ? seconds : undefined,
    pairs: change.pairs ?? former?.pairs,
    minAccepted,
    minAllNodesGBps,
  };
}

export const asksEveryPair = ({ pairs, profile }: Terms): boolean => pairs === 'all' || profile.pairs === 'all';

const isBelow = (plan: Plan, least: Plan) => PLANS.indexOf(plan) < PLANS.indexOf(least);

function listIn({ nodes, vendorCsv }: TermsChange, former?: Terms): VendorList | undefined {
  if (vendorCsv !== undefined) return readVendorList(vendorCsv);
  if (!nodes) return former;
  // A node that stays keeps its serials.
  const serials = new Map(former?.nodes.map((node) => [node.name, node.serials]));
  return {
    nodes: unique(nodes).map((name) => ({ name, serials: serials.get(name) ?? [] })),
    uncheckedSerials: former?.uncheckedSerials ?? [],
  };
}

/** The joined name of each expected node. A list may write it in capitals, or with its domain. */
export function joinedNamesOf(expected: readonly string[], joined: readonly string[]): string[] {
  const known = new Set(joined);
  const loosely = (name: string) => name.toLowerCase().split('.')[0];
  const [candidates, claims] = [groupBy(joined, loosely), groupBy(expected, loosely)];
  return expected.map((name) => {
    const [only, ...others] = candidates.get(loosely(name)) ?? [];
    const isSame = only && (only.toLowerCase() === name.toLowerCase() || only.includes('.') !== name.includes('.'));
    return !known.has(name) && isSame && others.length === 0 && claims.get(loosely(name))?.length === 1 ? only : name;
  });
}

/** What an amendment changed, for the other party to read in the report. */
export function changesOfTerms(before: Terms, after: Terms): Amendment['changes'] {
  const [was, is] = [before, after].map(({ nodes }) => new Set(nodes.map(({ name }) => name)));
  const itemsOf = ({ nodes, profile, uncheckedSerials: _unchecked, amendments: _amendments, ...rest }: Terms) => {
    const { sources: _sources, removed: _removed, ...limits } = profile;
    const inBoth = nodes.filter(({ name }) => was?.has(name) && is?.has(name));
    return new Map([
      ['nodes', compressHostlist(nodes.map(({ name }) => name))],
      ...inBoth.map(
        ({ name, serials }) => [`serials of ${name}`, serials.map(({ value }) => value).join(' ')] as const,
      ),
      ...leavesOf(Object.fromEntries(Object.entries(rest).filter(([, value]) => isPresent(value)))),
      ...leavesOf(limits, 'profile'),
    ]);
  };
  return changesIn(itemsOf(before), itemsOf(after));
}
