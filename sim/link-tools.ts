import type { Command, CommandResult, Host } from '../agent/host/host.ts';
import { isPresent } from '../shared/collections.ts';
import type { SimFabric, SimListener } from './fabric.ts';
import type { Machine } from './machine.ts';
import { capacityGbpsAt } from './machine.ts';
import { roceToolOutput } from './roce.ts';
import { leafIndex } from './scenario.ts';

const TCP_Gbps = 23;
const WRITE_SHARE = 0.98;
const PACKETS_A_TEST = 30_000_000;
const VERSION_FLAGS = ['-V', '--version', '--help'];

const printed = (stdout: string): CommandResult => ({ value: { exitCode: 0, stdout, stderr: '' } });
const flagOf = ({ args }: Command, flag: string) => args[args.indexOf(flag) + 1];

/** The tool itself, behind any taskset. */
const toolOf = (command: Command) => (command.program === 'taskset' ? command.args[2] : command.program);

function perftestTable(title: string, head: string, row: string): CommandResult {
  const rule = `${'-'.repeat(87)}\n`;
  return printed(`${rule}      RDMA_Write ${title} Test\n${rule} #bytes #iterations ${head}\n ${row}\n${rule}`);
}

function iperf3Report(factor: number): CommandResult {
  const sum = { seconds: 2, bytes: 1, bits_per_second: TCP_Gbps * factor * 1e9 };
  const start = { version: 'iperf 3.12 (simulated)', connected: [], test_start: { protocol: 'TCP', num_streams: 4 } };
  return printed(JSON.stringify({ start, intervals: [], end: { sum_sent: sum, sum_received: sum } }, null, 1));
}

/** ping, iperf3, perftest and the RoCE tools. A client finds its server by port number, which the fabric keeps unique. */
export function createLinkTools(machine: Machine, { listeners, model, scenario }: SimFabric) {
  const portOf = (command: Command) => machine.ports.find(({ device }) => device === flagOf(command, '-d'));
  const railOf = (command: Command) => portOf(command)?.rail ?? 0;
  const batches = new WeakMap<object, Map<string, { count: number }>>();

  const startListener: Host['startListener'] = async (commandFor) => {
    const port = listeners.freePort();
    const command = commandFor(port);
    const own = batches.get(command.signal ?? command) ?? new Map();
    const line = commandFor(0).args.join();
    const batch = own.get(line) ?? { count: 0 };
    batch.count++;
    batches.set(command.signal ?? command, own.set(line, batch));
    const result = new Promise<CommandResult>((resolve) => {
      const close = () => {
        listeners.byPort.delete(port);
        command.signal?.removeEventListener('abort', close);
        resolve(printed('simulated server\n'));
      };
      command.signal?.addEventListener('abort', close);
      listeners.byPort.set(port, { machine, rail: railOf(command), batch, close });
    });
    return { value: { port, result } };
  };

  function write(command: Command, server: SimListener): CommandResult {
    const rail = railOf(command);
    const ends = [machine, server.machine];
    const factor =
      server.machine === machine
        ? (machine.fault('slow-adapter', rail)?.factor ?? 1)
        : model.lastingFactor(
            0,
            ends.map(({ number }) => number),
            rail,
          );
    const fromGpu = command.args.some((arg) => arg.startsWith('--use_cuda'))
      ? Math.min(...ends.map((end) => end.fault('slow-gpudirect', rail)?.factor ?? 1))
      : 1;
    const senders = server.batch.count;
    machine.count(rail, 'port_xmit_packets', PACKETS_A_TEST);
    if (senders > 1) {
      const leaf = leafIndex(scenario, server.machine.number);
      const lossy = scenario.faults.some(
        (fault) => fault.kind === 'no-pfc' && fault.leaf === leaf && fault.rail === rail,
      );
      machine.count(rail, lossy ? 'packet_seq_err' : 'rx_prio3_pause', 40_000);
      server.machine.count(rail, 'np_cnp_sent', 9000);
      if (server.machine.fault('discarding-nic', rail)) server.machine.count(rail, 'rx_prio3_discards', 700);
    }
    const ports = [portOf(command), server.machine.ports.find((port) => port.rail === server.rail)].filter(isPresent);
    // In loopback, nothing goes through a bond's members.
    const linkGbps =
      server.machine === machine
        ? (ports[0]?.rateGbps ?? 0) * (ports[0]?.members.length || 1)
        : Math.min(...ports.map((port) => capacityGbpsAt(port, Number(flagOf(command, '-q')))));
    const Gbps = (WRITE_SHARE * linkGbps * Math.min(factor, fromGpu)) / senders;
    return perftestTable(
      'BW',
      'BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]',
      `65536 999999 0.00 ${Gbps.toFixed(2)} 0.700000`,
    );
  }

  function connect(command: Command, server: SimListener): CommandResult {
    const tool = toolOf(command);
    if (tool === 'iperf3')
      return iperf3Report(Math.min(...[machine, server.machine].map((end) => end.fault('slow-tcp')?.factor ?? 1)));
    if (portOf(command)?.link === 'efa')
      return { value: { exitCode: 1, stdout: '', stderr: 'Unable to create QP.\n' } };
    if (tool === 'ib_write_bw') return write(command, server);
    const cutOff = scenario.faults.some(
      (fault) => fault.kind === 'isolated-rail' && (fault.rail === server.rail) !== (fault.rail === railOf(command)),
    );
    if (cutOff)
      return {
        value: {
          exitCode: 1,
          stdout: '',
          stderr: ' Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81\n',
        },
      };
    return perftestTable(
      'Latency',
      't_min[usec] t_max[usec] t_typical[usec] t_avg[usec]',
      '2 1000 1.50 3.00 1.60 1.62',
    );
  }

  function run(command: Command): CommandResult | null {
    const tool = toolOf(command) ?? '';
    const roceOutput = roceToolOutput(machine, command);
    if (roceOutput) return printed(roceOutput);
    if (!['ping', 'iperf3', 'ib_write_bw', 'ib_write_lat'].includes(tool)) return null;
    if (VERSION_FLAGS.includes(command.args[0] ?? ''))
      return printed(`${tool} (simulated)\n      --use_cuda_bus_id=<cuda full BUS id>\n`);
    if (tool === 'ping') return printed('64 bytes from a simulated node: icmp_seq=1 ttl=64 time=0.031 ms\n');
    const server = listeners.byPort.get(Number(flagOf(command, '-p')));
    if (!server) return { value: { exitCode: 1, stdout: '', stderr: "Couldn't connect to the server\n" } };
    const result = connect(command, server);
    server.close();
    return result;
  }

  return { startListener, run };
}
