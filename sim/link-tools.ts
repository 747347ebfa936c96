import type { Command, CommandResult, Host } from '../agent/host/host.ts';
import type { SimFabric } from './fabric.ts';
import type { Machine } from './machine.ts';

const TCP_Gbps = 23;
const WRITE_Gbps = 392;

const printed = (stdout: string): CommandResult => ({ value: { exitCode: 0, stdout, stderr: '' } });
const flagOf = ({ args }: Command, flag: string) => args[args.indexOf(flag) + 1];

/** The tool itself, behind any taskset. */
const toolOf = (command: Command) => (command.program === 'taskset' ? command.args[2] : command.program);

function factorOf(machine: Machine, command: Command): number {
  if (toolOf(command) === 'iperf3') return machine.fault('slow-tcp')?.factor ?? 1;
  const rail = machine.ports.find(({ device }) => device === flagOf(command, '-d'))?.rail;
  return machine.fault('slow-nic', rail ?? undefined)?.factor ?? 1;
}

/** ping, iperf3 and perftest. A client finds its server by port number, which the fabric keeps unique. */
export function createLinkTools(machine: Machine, { listeners }: SimFabric) {
  const startListener: Host['startListener'] = async (commandFor) => {
    const port = listeners.push(0);
    listeners[port - 1] = factorOf(machine, commandFor(port));
    return { value: { port, result: Promise.resolve(printed('simulated server\n')) } };
  };

  function run(command: Command): CommandResult | null {
    const tool = toolOf(command);
    if (tool === 'ping') return printed('64 bytes from a simulated node: icmp_seq=1 ttl=64 time=0.031 ms\n');
    const factor = Math.min(factorOf(machine, command), listeners[Number(flagOf(command, '-p')) - 1] ?? 0);
    if (tool === 'iperf3') {
      const sum = { seconds: 2, bytes: 1, bits_per_second: TCP_Gbps * factor * 1e9 };
      const start = {
        version: 'iperf 3.12 (simulated)',
        connected: [],
        test_start: { protocol: 'TCP', num_streams: 4 },
      };
      return printed(JSON.stringify({ start, intervals: [], end: { sum_sent: sum, sum_received: sum } }, null, 1));
    }
    const rule = `${'-'.repeat(87)}\n`;
    const table = (title: string, head: string, row: string) =>
      printed(`${rule}      RDMA_Write ${title} Test\n${rule} #bytes #iterations ${head}\n ${row}\n${rule}`);
    if (tool === 'ib_write_bw')
      return table(
        'BW',
        'BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]',
        `65536 999999 0.00 ${(WRITE_Gbps * factor).toFixed(2)} 0.700000`,
      );
    return tool === 'ib_write_lat'
      ? table('Latency', 't_min[usec] t_max[usec] t_typical[usec] t_avg[usec]', '2 1000 1.50 3.00 1.60 1.62')
      : null;
  }

  return { startListener, run };
}
