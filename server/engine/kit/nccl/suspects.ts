import { largestGroup, unique } from '../../../../shared/collections.ts';
import { mean, median } from '../../../../shared/stats.ts';
import type { Cohort } from '../../model/check.ts';
import type { Measured } from '../../model/reading.ts';
import { ranksOf } from './measure.ts';

const PEER_ADDRESS = /(?:peer|[Cc]onnect(?:ion)? to) \[?([0-9a-fA-F.:]{7,45})/g;
const OWN_FAILURE = /Cuda failure|Got async (?:error )?event/;
const ODD_TIME_SHARE = 0.2;

/** Each address that one node alone has. */
function addressOwnersOf(cohort: Cohort): Map<string, string | null> {
  const owners = new Map<string, string | null>();
  for (const node of cohort.nodes)
    for (const { addresses } of cohort.factsOf(node).interfaces?.value?.interfaces ?? [])
      for (const { address } of addresses)
        owners.set(address, owners.has(address) && owners.get(address) !== node ? null : node);
  return owners;
}

/**
 * The node that the ranks' own errors and timings point to, if one stands out. It only says where to look first:
 * the rank that logs an error is usually not the cause, but the peer that it names often is.
 */
export function suspectIn(cohort: Cohort, { attempt, trouble }: Measured): string | undefined {
  const members = attempt.results.map((result) => ({ node: result.node, ranks: ranksOf(result) }));
  const sole = (some: typeof members) => (some.length === 1 ? some[0]?.node : undefined);

  if (!trouble) {
    // A straggler's time differs either way: it is longer if it works slowly, and shorter if the others wait for it.
    const timeOf = ({ ranks }: (typeof members)[number]) => mean(ranks.map(({ rows }) => rows.at(-1)?.timeUs ?? 0));
    const usualUs = median(members.map(timeOf));
    return sole(members.filter((member) => Math.abs(timeOf(member) / usualUs - 1) > ODD_TIME_SHARE));
  }

  const warningsOf = ({ ranks }: (typeof members)[number]) => ranks.flatMap(({ log }) => log.warnings).join('\n');
  const owners = cohort.memo(addressOwnersOf);
  const named = members.flatMap((member) =>
    unique([...warningsOf(member).matchAll(PEER_ADDRESS)].flatMap(([, address = '']) => owners.get(address) ?? [])),
  );
  const rowsOf = ({ ranks }: (typeof members)[number]) => Math.min(...ranks.map(({ rows }) => rows.length));
  const usualRows = median(members.map(rowsOf));
  return (
    sole(members.filter((member) => OWN_FAILURE.test(warningsOf(member)))) ??
    largestGroup(named, String)[0] ??
    sole(members.filter((member) => rowsOf(member) < usualRows))
  );
}
