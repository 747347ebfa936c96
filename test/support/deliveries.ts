import { range } from '../../shared/collections.ts';
import { machineOf } from '../../sim/machine.ts';
import { nodeNumbers, scenarioSchema } from '../../sim/scenario.ts';

/** As a vendor would list a simulated fleet: a row for each node, with its chassis and its GPUs. */
export function vendorCsvOf(nodes: number): string {
  const rows = nodeNumbers(scenarioSchema.parse({ nodes })).map((number) => {
    const { name, gpus } = machineOf(scenarioSchema.parse({ nodes }), number);
    return [name, `SIMNODE${String(number).padStart(6, '0')}`, ...gpus.map(({ serial }) => serial)];
  });
  const heading = ['Hostname', 'Chassis S/N', ...range(8).map((gpu) => `GPU${gpu} Serial`)];
  return `${[heading, ...rows].map((row) => row.join(',')).join('\r\n')}\r\n`;
}

/** For `wrapHost`: changes what every tool prints on some nodes. */
export const printing = (edits: Record<string, (stdout: string) => string>) => (host, name) => ({
  ...host,
  async run(command) {
    const result = await host.run(command);
    return result.value && edits[name]
      ? { value: { ...result.value, stdout: edits[name](result.value.stdout) } }
      : result;
  },
});

/** Markup, quotes, a formula and a command, which must all stay text. */
export const HOSTILE = `=1+1 <img src=x onerror="document.title='ran'"></pre> &amp; $(id) \\n;=2+2`;

/** For `printing`: every GPU gets that as its model and its serial, so that the node fails with it in a finding. */
export function withHostileText(stdout: string): string {
  return stdout.replace(/<(product_name|serial)>[^<]*/g, (_, tag) => `<${tag}><![CDATA[${HOSTILE}]]>`);
}
