import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import type { Run } from '../../shared/verdict.ts';

export type Cases = Record<string, () => Promise<void>>;

/** Runs every case in turn, or those whose names match RIG_CASE, prints the count, and exits. */
export async function runCases(cases: Cases, close: () => Promise<void>): Promise<never> {
  const chosen = Object.entries(cases).filter(([name]) => new RegExp(process.env.RIG_CASE ?? '').test(name));
  let failed = 0;
  for (const [name, body] of chosen) {
    console.log(name);
    await body().catch((error) => {
      failed++;
      console.log('  FAILED', error);
    });
  }
  await close();
  console.log(`${chosen.length - failed} passed, ${failed} failed`);
  process.exit(failed > 0 ? 1 : 0);
}

export async function until(what: string, condition: () => unknown, { seconds = 30, everyMs = 10 } = {}) {
  const deadlineMs = performance.now() + seconds * 1000;
  while (!(await condition())) {
    assert.ok(performance.now() < deadlineMs, `timed out waiting until ${what}`);
    await delay(everyMs);
  }
}

/** Prints a run's findings, and gives each node's status followed by its codes, warnings apart. */
export function verdictsOf({ nodes, fabric, pairRounds }: Run): Record<string, string> {
  const verdicts = Object.fromEntries(
    nodes.map(({ name, status, findings }) => [
      name,
      [status, ...findings.filter(({ severity }) => severity !== 'warn').map(({ code }) => code)].join(' '),
    ]),
  );
  console.log(`  ${pairRounds} pair rounds: ${JSON.stringify(verdicts)}`);
  for (const { name, findings } of [...nodes, { name: 'fabric', findings: fabric }])
    for (const { code, message } of findings) console.log(`    ${name} ${code}: ${message}`);
  return verdicts;
}

/** Live processes by their program's name. Only for a rig with a /proc of its own, where all that it finds are its own. */
export function processesOf(program: RegExp): { pid: number; args: string[] }[] {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const [name, ...args] = readFileSync(`/proc/${Number(pid)}/cmdline`, 'utf8').split('\0');
      return program.test(name) ? [{ pid: Number(pid), args: args.slice(0, -1) }] : [];
    } catch {
      return [];
    }
  });
}
