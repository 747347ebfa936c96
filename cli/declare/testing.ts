import type { Command } from 'commander';
import type { Action } from './options.ts';
import { agentConfigOption, collect, hostRootOption, jsonOption, storageOption, withRunOptions } from './options.ts';

/** The commands that need no server. */
export function declareTesting(program: Command, action: Action): void {
  withRunOptions(program.command('check'))
    .description('test this node')
    .option('--probes-only', 'run no benchmark; safe beside a job')
    .addOption(hostRootOption())
    .addOption(agentConfigOption())
    .addOption(storageOption())
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/check.ts')).check));

  withRunOptions(program.command('pair'))
    .description(
      'test two machines together, with no set-up: run it on one, and paste the line that it prints on the other',
    )
    .argument('[ADDRESS]', 'from that line')
    .argument('[CODE]', 'from that line')
    .option('--listen <HOST[:PORT]>', 'where the other machine reaches this one (default: its first IPv4 address)')
    .addOption(hostRootOption())
    .addOption(agentConfigOption())
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/pair.ts')).pair));

  withRunOptions(program.command('launch'))
    .description(
      'accept a cluster with no root and nothing installed: start a server and agents, run, and write the report',
    )
    .usage('[options] [HOSTLIST] [-- OPTIONS]')
    .argument(
      '[HOSTLIST...]',
      "the nodes (default: the Slurm job's); after --, more options for salloc, ssh or kubectl",
    )
    .requiredOption('--via <LAUNCHER>', 'slurm, ssh or kubernetes')
    .option('--nodes <N>', 'in place of a hostlist, ask Slurm or Kubernetes for so many')
    .option('--partition <NAME>', 'for the allocation')
    .option('--account <NAME>', 'for the allocation')
    .option('--time <LIMIT>', 'for the allocation')
    .option('--image <IMAGE>', "for the pods: your jobs' own, with NCCL")
    .option('--gpus <N>', 'for each pod (default: 8)')
    .option('--pod <FILE>', "in place of those two, a job's Pod, with its image, GPUs and RDMA devices")
    .option('--listen <HOST[:PORT]>', 'where the nodes reach this machine (default: any of its addresses)')
    .option('--agent-config <FILE>', 'the config of every agent')
    .option('--package <FILE>', "an agent's tar.gz, for nodes with another CPU; repeatable", collect)
    .option('--start-timeout <DURATION>', 'go on without the nodes that have not started by then', '2m')
    .option('--data-dir <DIR>', 'keep the evidence there, for a later launch or a delivery')
    .option('--output <FILE>', 'the report, in the format of its extension (default: a signed gpugate-RUN.tar.gz)')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/launch.ts')).launch));

  program
    .command('launched-agent <NAME> <DIR>', { hidden: true })
    .action(action(async () => (await import('../commands/launched-agent.ts')).launchedAgent));

  program
    .command('demo')
    .description('accept a simulated fleet with planted faults')
    .option('--scenario <FILE>', 'the fleet and its faults, as YAML or JSON')
    .option('--json', 'print the run, and exit')
    .action(action(async () => (await import('../commands/demo.ts')).demo));

  program
    .command('inspect')
    .description('read and judge saved tool output')
    .argument(
      '<FILE...>',
      "files, folders or archives: a job's log, or the output of nvidia-smi, dmesg, nccl-tests and many more",
    )
    .option('--profile <P>', 'also judge floors and transport, by a built-in profile or a YAML file')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/inspect.ts')).inspect));
}
