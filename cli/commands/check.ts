import { createAgent } from '../../agent/agent.ts';
import { removeLeftovers } from '../../agent/peers/storage-folder.ts';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeRun } from '../../server/engine/judge/judge-run.ts';
import { applyJudgement, EMPTY_RECORD } from '../../server/engine/verdict/record.ts';
import { verdictOf } from '../../server/engine/verdict/status.ts';
import { driveRun } from '../../server/runs/runner.ts';
import { freezeSpec } from '../../server/runs/spec.ts';
import { required } from '../../shared/errors.ts';
import type { Progress } from '../../shared/verdict.ts';
import { EXIT, type ExitCode, exitForNodes, stopSignal } from '../exit.ts';
import { checkLines } from '../output/check.ts';
import { createProgressLine } from '../output/progress.ts';
import { printJson, printLines } from '../output/text.ts';
import { type RunFlags, readRunFlags } from '../run-options.ts';
import { type NodeFlags, thisNode } from '../this-node.ts';

const REDRAW_MS = 200;

interface Flags extends NodeFlags, RunFlags {
  probesOnly?: boolean;
  json?: boolean;
}

/** A run of one node, with its agent in this process and no store. */
export async function check(flags: Flags): Promise<ExitCode> {
  const { profile = null, ...options } = readRunFlags(flags);
  const scope = flags.probesOnly ? 'probes' : 'node';
  const node = thisNode(flags);
  const { clock, simulated } = node.host;
  const agent = createAgent(node);
  if (scope === 'node') await removeLeftovers(node);
  const spec = freezeSpec({ nodes: [node.name], scope, profile, ...options });
  const signal = stopSignal();

  const line = createProgressLine(process.stderr, clock);
  let redraw: NodeJS.Timeout | undefined;
  const onRound = (progress: () => Progress) => {
    if (!process.stderr.isTTY) return;
    clearInterval(redraw);
    redraw = setInterval(() => line.show(progress()), REDRAW_MS);
  };
  const attempts = await driveRun({
    spec,
    lease: { holder: 'check', epoch: 1 },
    agentOf: () => agent,
    clock,
    signal,
    onRound,
  });
  clearInterval(redraw);
  line.clear();

  const nowMs = clock.nowMs();
  const judged = required(judgeRun(CATALOGUE, spec, attempts).nodes[0], "the node's judgement");
  const record = applyJudgement(CATALOGUE, EMPTY_RECORD, judged, { run: null, atMs: nowMs, cancelled: signal.aborted });
  const verdict = verdictOf(node.name, record, {
    nowMs,
    simulated,
    scope,
    catalogue: CATALOGUE,
    gateRequires: 'not-failed',
  });
  if (flags.json) printJson(verdict);
  else printLines(checkLines(verdict, record.outcomes, attempts));

  // Probes alone accept no node, but succeed when nothing failed or went unmeasured.
  return scope === 'probes' && verdict.status === 'untested' && !signal.aborted ? EXIT.ok : exitForNodes([verdict]);
}
