import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { plural, shellQuoted } from '../../shared/text.ts';
import { parseSource } from '../../shared/yaml-file.ts';
import { startSimFleet } from '../../sim/fleet.ts';
import { DEMO_SCENARIO, describeFault, nodeName, nodeNumbers, scenarioSchema } from '../../sim/scenario.ts';
import { createClient } from '../client.ts';
import { EXIT, type ExitCode, exitForRun, scratchFolder, stopped, stopSignal } from '../exit.ts';
import { followRun } from '../follow-run.ts';
import { printJson, printLines } from '../output/text.ts';
import { runLines } from '../output/verdicts.ts';
import { daemonLog } from '../settings.ts';
import { readYamlSource } from '../user-files.ts';

export async function demo(flags: { scenario?: string; json?: boolean }): Promise<ExitCode> {
  const scenario =
    flags.scenario === undefined ? DEMO_SCENARIO : parseSource(readYamlSource(flags.scenario), scenarioSchema);
  const signal = stopSignal();
  const dataDir = scratchFolder('demo');
  const gpugate = `node ${shellQuoted(process.argv[1] ?? '')}`;

  console.error(`Starting a server and ${plural(scenario.nodes, 'agent')}. Only the hardware is simulated.`);
  const fleet = await startSimFleet(scenario, { dataDir, log: daemonLog('warn') });
  try {
    const client = createClient({ url: fleet.url, token: fleet.adminToken });
    const dashboard = flags.json ? null : `${fleet.url}/ui/sign-in#token=${await client.createToken('operator')}`;
    if (dashboard) {
      console.error(`Watch it on the dashboard: ${dashboard}`);
      openBrowser(dashboard);
    }
    const run = await followRun(
      client,
      await client.startRun({ nodes: nodeNumbers(scenario).map(nodeName), plan: 'standard' }),
      signal,
    );
    if (flags.json) {
      printJson(run);
      return exitForRun(run);
    }

    const token = fleet.adminToken;
    const example = (run.nodes.find(({ status }) => status === 'fail') ?? run.nodes[0])?.name;
    printLines([
      '',
      `Planted, unknown to the server: ${scenario.faults.map(describeFault).join('; ') || 'nothing'}.`,
      '',
      ...runLines(run),
      '',
      'Serving until Ctrl-C. The dashboard is at',
      `  ${dashboard}`,
      'In another terminal, try:',
      `  curl -H 'Authorization: Bearer ${token}' ${fleet.url}/v1/nodes/${example}`,
      `  export GPUGATE_URL=${fleet.url} GPUGATE_TOKEN=${token} GPUGATE_CA=${shellQuoted(join(dataDir, 'ca.pem'))}`,
      `  ${gpugate} status`,
      `  ${gpugate} report latest --output report.html`,
    ]);
    await stopped(signal);
    return run.state === 'done' ? EXIT.ok : EXIT.noVerdict;
  } finally {
    await fleet.close();
  }
}

/** Only for a person at a desktop. BROWSER names another program, or `none`. A failure is no loss, since the link is printed. */
function openBrowser(url: string): void {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY, SSH_CONNECTION } = process.env;
  const usual = SSH_CONNECTION
    ? undefined
    : process.platform === 'darwin'
      ? 'open'
      : (DISPLAY || WAYLAND_DISPLAY) && 'xdg-open';
  const program = BROWSER || usual;
  if (!process.stdout.isTTY || !program || program === 'none') return;
  spawn(program, [url], { stdio: 'ignore', detached: true })
    .on('error', () => {})
    .unref();
}
