import { groupBy } from '../../shared/collections.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { plural } from '../../shared/text.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';

/** Why a run is not accepted. None means that it is. */
export function reasonsAgainst(
  nodes: readonly NodeVerdict[],
  fabric: readonly Finding[],
  cancelled: boolean,
): string[] {
  const refused = groupBy(
    nodes.filter(({ accepted }) => !accepted),
    ({ status }) => (status === 'fail' ? 'failed' : status),
  );
  return [
    ...(cancelled ? ['the run was cancelled'] : []),
    ...[...refused].map(
      ([status, group]) =>
        `${plural(group.length, 'node')} ${status}: ${compressHostlist(group.map(({ name }) => name))}`,
    ),
    ...fabric.filter(({ severity }) => severity !== 'warn').map(({ code, message }) => `${code}: ${message}`),
  ];
}
