import type { RdmaLink } from '../../shared/facts/links.ts';
import type { RdmaSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import type { PeerContext, Prepared } from './peer.ts';
import { validated } from './peer.ts';
import type { PlannedTest } from './perftest.ts';
import { calibrationTroubleIn, planTests, portSpecSchema, runClients } from './perftest.ts';
import { hostSchema, prepareClient, prepareListener } from './tool-pair.ts';

export async function prepareRdma(wireSpec: RdmaSpec, context: PeerContext): Promise<Prepared> {
  const spec = validated(portSpecSchema, wireSpec);
  const tests = await planTests(spec, spec.reachOnly ? [] : ['write', 'write-back'], context);
  if (!spec.listens)
    return prepareClient(context, 'rdmaLink', (meeting, runTool) => runClients(tests, meeting, runTool));
  return listenForPerftest(context, tests, async () => ({ tests: [] }));
}

export function listenForPerftest(
  context: PeerContext,
  tests: PlannedTest[],
  valueAtEnd: () => Promise<RdmaLink>,
): Promise<Prepared> {
  const fact = { kind: 'rdmaLink' as const, valueAtEnd, ownTroubleIn: calibrationTroubleIn };
  return prepareListener(
    context,
    fact,
    validated(hostSchema, context.address),
    tests.map(({ lineFor }) => lineFor),
  );
}
