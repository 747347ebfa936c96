import type { Agent } from '../../shared/agent-api.ts';
import { groupBy, unique } from '../../shared/collections.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { Preview } from '../../shared/run-options.ts';
import { sum } from '../../shared/stats.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { cohortsOf } from '../engine/judge/cohort.ts';
import { isBenchmark } from '../engine/model/check.ts';
import { type Attempt, probeAttempt, type RunSpec } from '../engine/model/run.ts';

const PROBE_SECONDS = 3;
const KINDS: FactKind[] = ['gpus', 'pci', 'rdma', 'tools', 'ncclSetup', 'cublas'];

function has({ tools, ncclSetup, cublas }: Facts, tool: string): boolean {
  if (tool === 'libnccl') return Boolean(ncclSetup?.value?.version);
  if (tool === 'libcublas') return Boolean(cublas?.value);
  const program = tool === 'nccl-tests' ? tools?.value?.launcher : tool;
  return Boolean(program && tools?.value?.installed.includes(program));
}

/** Asks only probes that are safe beside a job, takes no lease, and stores nothing. */
export async function previewOf(spec: RunSpec, agentOf: (node: string) => Agent): Promise<Preview> {
  const attempts = await Promise.all(
    spec.nodes.map(async (node, index): Promise<Attempt> => {
      const answer = await agentOf(node)
        .probe({ kinds: KINDS })
        .catch(() => null);
      return probeAttempt(node, openFacts(answer?.facts ?? []), index);
    }),
  );
  const unreachable = attempts.flatMap(({ results }) =>
    results.flatMap(({ node, facts }) => (Object.keys(facts).length === 0 ? node : [])),
  );
  return { ...forecastOf(spec, attempts, unreachable), unreachable, borrowed: spec.borrowed ?? [] };
}

/** What a run will do and how long it should take, given its nodes' probes. */
export function forecastOf(spec: RunSpec, attempts: Attempt[], unreachable: string[] = []) {
  const cohorts = cohortsOf(CATALOGUE, spec, attempts).map((cohort) => ({
    cohort,
    benchmarks: cohort.checks.filter(isBenchmark).filter(({ seconds }) => seconds(cohort) > 0),
  }));

  const lacks = cohorts.flatMap(({ cohort, benchmarks }) =>
    benchmarks.flatMap(({ id: check, tools }) =>
      tools(cohort).flatMap((tool) =>
        cohort.nodes
          .filter((node) => !unreachable.includes(node) && !has(cohort.factsOf(node), tool))
          .map((node) => ({ tool, node, check })),
      ),
    ),
  );
  const groups = cohorts.map(({ cohort, benchmarks }) => ({
    profile: cohort.profile.name || null,
    hostlist: compressHostlist(cohort.nodes),
    stages: [
      { check: 'probe', summary: 'Every probe, side by side.', seconds: PROBE_SECONDS },
      // Each benchmark ends with a reading of the counters.
      ...benchmarks.map(({ id: check, summary, seconds }) => ({
        check,
        summary,
        seconds: seconds(cohort) + PROBE_SECONDS,
      })),
    ],
  }));
  const byCheck = groupBy(
    groups.flatMap(({ stages }) => stages),
    ({ check }) => check,
  );
  return {
    groups,
    missing: [...groupBy(lacks, ({ tool }) => tool)].map(([tool, own]) => ({
      tool,
      hostlist: compressHostlist(own.map(({ node }) => node)),
      checks: unique(own.map(({ check }) => check)),
    })),
    estimateSeconds: sum([...byCheck.values()].map((alike) => Math.max(...alike.map(({ seconds }) => seconds)))),
  };
}
