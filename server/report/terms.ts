import { unique } from '../../shared/collections.ts';
import { type Condition, type Delivery, mustPassOf } from '../../shared/delivery.ts';
import { plural } from '../../shared/text.ts';
import { durationText } from '../../shared/units.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { isPast, type MeasureLimit } from '../engine/model/digest.ts';
import { type Report, samplesOf, type TermResult } from './model.ts';

// A delivery's terms, each with what it requires and the worst that was measured.

type Sources = Pick<Report, 'nodes' | 'measures' | 'allNodes' | 'groupFigures'> & { delivery: Delivery };

const NOT_YET = 'not yet';
const rounded = (value: number) => Number(value.toPrecision(4));
const figure = (value: number, unit: string) => `${rounded(value)} ${unit}`.trim();

/** The terms are then about the accepted nodes alone. */
const hasEnoughNodes = ({ conditions }: Delivery) =>
  conditions.some(({ id, state }) => id === 'nodes' && state === 'met');

/** The strictest that the profile states. */
function statedIn(limits: readonly MeasureLimit[], lowerIsBetter = false): MeasureLimit | undefined {
  const own = limits.filter(({ basis, builtIn }) => basis === 'profile' && !builtIn);
  return own.sort((a, b) => (lowerIsBetter ? a.value - b.value : b.value - a.value))[0];
}

export function termResultsOf(sources: Sources): TermResult[] {
  const { delivery, nodes } = sources;
  const { conditions } = delivery;
  const accepted = new Set(delivery.nodes.flatMap(({ name, standing }) => (standing === 'accepted' ? name : [])));
  const stateOf = (id: Condition['id']) => conditions.find((condition) => condition.id === id)?.state;
  const pairs = stateOf('pairs');
  const rows: TermResult[] = [
    {
      term: 'Nodes accepted',
      required: `${mustPassOf(delivery)}`,
      measured: `${accepted.size}`,
      state: stateOf('nodes') ?? 'open',
    },
    ...ofNodes(sources, accepted),
    ...(pairs
      ? [
          {
            term: 'Pairs measured',
            required: 'every pair',
            measured: pairs === 'met' ? 'every pair' : NOT_YET,
            state: pairs,
          },
        ]
      : []),
    ...ofGroups(sources),
    ...ofBurnIn(delivery),
  ];
  // A benchmark that has given no figure has no limit to show either.
  const unreached = CATALOGUE.benchmarks.filter(
    ({ id }) =>
      id !== 'burn-in' &&
      !rows.some(({ check }) => check === id) &&
      nodes.length > 0 &&
      nodes.every(({ unmeasured }) => unmeasured.some(({ check }) => check === id)),
  );
  return [
    ...rows,
    ...unreached.map(
      ({ id }): TermResult => ({ check: id, term: id, required: 'a pass', measured: NOT_YET, state: 'open' }),
    ),
  ];
}

function requirement({ terms }: Delivery, limit: MeasureLimit, unit: string, lowerIsBetter = false): string {
  const isOpen = limit.provisional && Array.isArray(terms.profile.provisional) && terms.profile.provisional.length > 0;
  return `${lowerIsBetter ? 'at most' : 'at least'} ${figure(limit.value, unit)}${isOpen ? ', provisional' : ''}`;
}

function ofNodes({ delivery, measures }: Sources, accepted: ReadonlySet<string>): TermResult[] {
  const hasEnough = hasEnoughNodes(delivery);
  const waived = new Set(delivery.nodes.flatMap(({ name, waived }) => (waived ? name : [])));
  return measures.flatMap((measure) => {
    const { check, title, unit, lowerIsBetter, limits, values } = measure;
    const limit = statedIn(limits, lowerIsBetter);
    const samples = samplesOf(measure)
      .filter(({ node }) => !hasEnough || accepted.has(node))
      .sort((a, b) => (lowerIsBetter ? b.value - a.value : a.value - b.value));
    const [worst] = samples;
    if (!limit || !worst) return [];
    const missing = unique(samples.filter(({ value }) => isPast(value, limit, lowerIsBetter)).map(({ node }) => node));
    const lacking = hasEnough
      ? 0
      : delivery.nodes.filter(({ name }) => !Object.hasOwn(values, name) && !accepted.has(name)).length;
    const others = missing.length > 1 ? ` and ${missing.length - 1} more` : '';
    const note =
      missing.length > 0
        ? `, on ${worst.node}${others}`
        : lacking > 0
          ? `; ${plural(lacking, 'node')} not measured`
          : '';
    const isExcused = missing.every((node) => accepted.has(node) && waived.has(node));
    return {
      check,
      term: title,
      required: requirement(delivery, limit, unit, lowerIsBetter),
      measured: `${figure(worst.value, unit)}${note}`,
      state: missing.length > 0 ? (isExcused ? 'waived' : 'failed') : lacking > 0 ? 'open' : 'met',
    };
  });
}

/** A node that a group's floor has failed is left out of the groups that follow, so their figures do not show it. */
function missOf({ delivery, nodes }: Sources, check: string, { value }: MeasureLimit) {
  const tables = CATALOGUE.checkWithId(check)?.codes.map(({ table }) => table) ?? [];
  const misses = (hasEnoughNodes(delivery) ? [] : nodes).flatMap(({ name, findings }) =>
    findings.flatMap(({ severity, code, expected, observed }) =>
      severity === 'fail' && expected === rounded(value) && tables.some((table) => code in table)
        ? { name, value: Number(observed) }
        : [],
    ),
  );
  return misses.sort((a, b) => a.value - b.value)[0];
}

function ofGroups(sources: Sources): TermResult[] {
  const { delivery, groupFigures, allNodes } = sources;
  const together = allNodes.find(({ attempt }) => attempt === delivery.allNodes?.attempt) ?? allNodes.at(-1);
  const agreed = delivery.terms.minAllNodesGBps;
  const ofAll = {
    check: 'nccl.all-nodes',
    term: `All nodes together: ${together?.label ?? 'all_reduce'}`,
    unit: 'GB/s',
    lowerIsBetter: false,
    worst: together?.busbwGBps ?? undefined,
    limits: [
      ...(together?.limits ?? []),
      ...(agreed === null ? [] : [{ value: agreed, basis: 'profile' as const, provisional: false }]),
    ],
  };
  const all = groupFigures.map(({ check, title, nodeCount, groups, reached, unit, lowerIsBetter, limits }) => ({
    lowerIsBetter,
    check,
    term: `${groups === 1 ? '' : 'Any '}${plural(nodeCount, 'node')} together: ${title}`,
    unit,
    worst: reached?.worst,
    limits,
  }));
  const ran = delivery.allNodes?.nodeCount ?? 0;
  const isWhole = ran > 0 && (hasEnoughNodes(delivery) || ran >= mustPassOf(delivery));
  return [ofAll, ...all].flatMap(({ check, term, unit, worst, lowerIsBetter, limits }) => {
    const limit = statedIn(limits, lowerIsBetter);
    if (!limit) return [];
    const row = { check, term, required: requirement(delivery, limit, unit, lowerIsBetter) };
    const miss = missOf(sources, check, limit);
    if (miss) return { ...row, measured: `${figure(miss.value, unit)}, with ${miss.name}`, state: 'failed' };
    if (worst === undefined) return { ...row, measured: NOT_YET, state: 'open' };
    return {
      ...row,
      measured: `${figure(worst, unit)}${isWhole || ran === 0 ? '' : `; only ${plural(ran, 'node')} took part`}`,
      state: isPast(worst, limit, lowerIsBetter) ? 'failed' : isWhole ? 'met' : 'open',
    };
  });
}

function ofBurnIn({ terms, burnIn, nodes, accepted }: Delivery): TermResult[] {
  if (!burnIn) return [];
  const { nodeCount, failedCount, leastSeconds, mostErrors, allowedErrors } = burnIn;
  const isMet = nodeCount >= mustPassOf({ terms, nodes });
  const errors = (count: number) => (count === 0 ? 'no errors' : plural(count, 'error'));
  const reached =
    leastSeconds === null
      ? NOT_YET
      : `${durationText(leastSeconds)}, ${errors(mostErrors)}, on ${plural(nodeCount, 'node')}`;
  const hasFailed = failedCount > 0 && !isMet;
  return [
    {
      check: 'burn-in',
      term: 'Burn-in',
      required: `${durationText(terms.durationSeconds ?? 0)}, ${allowedErrors > 0 ? 'at most ' : ''}${errors(allowedErrors)}`,
      measured: hasFailed ? `${plural(failedCount, 'node')} failed it` : reached,
      state: isMet ? 'met' : accepted ? 'waived' : hasFailed ? 'failed' : 'open',
    },
  ];
}
