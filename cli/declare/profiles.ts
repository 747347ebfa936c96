import type { Command } from 'commander';
import type { Action } from './options.ts';
import { jsonOption } from './options.ts';

/** The commands that say what a fleet should be. */
export function declareProfiles(program: Command, action: Action): void {
  const profile = program.command('profile').description('list, show, validate and draft profiles');
  const profileCommands = () => import('../commands/profile.ts');
  profile
    .command('list')
    .description('list the built-in profiles')
    .addOption(jsonOption())
    .action(action(async () => (await profileCommands()).listProfiles));
  profile
    .command('show')
    .description("print a profile whole, with each limit's source")
    .argument('<P>', "a built-in profile's name, or a YAML file")
    .addOption(jsonOption())
    .action(action(async () => (await profileCommands()).showProfile));
  profile
    .command('validate')
    .description('check profiles for mistakes')
    .argument('<FILE...>')
    .action(action(async () => (await profileCommands()).validateProfiles));
  profile
    .command('learn')
    .description('draft a profile from known-good nodes')
    .argument('<HOSTLIST>')
    .option('--name <NAME>', "the profile's name", 'learnt')
    .addOption(jsonOption())
    .action(action(async () => (await profileCommands()).learnProfile));
  profile
    .command('schema')
    .description("print the profiles' JSON Schema")
    .action(action(async () => (await profileCommands()).printProfileSchema));

  const topology = program.command('topology').description("import and show the fabric's topology");
  const topologyCommands = () => import('../commands/topology.ts');
  topology
    .command('import')
    .description('tell the server where the nodes are')
    .argument('[FILE]', "Slurm's topology.conf, ibnetdiscover's output, or a CSV of node, rail, rack and leaf")
    .option('--lldp', 'ask the agents for their LLDP neighbours instead')
    .action(action(async () => (await topologyCommands()).importTopology));
  topology
    .command('show')
    .description('list the nodes of each leaf')
    .addOption(jsonOption())
    .action(action(async () => (await topologyCommands()).showTopology));
  topology
    .command('clear')
    .description('forget all that was imported')
    .action(action(async () => (await topologyCommands()).clearTopology));
}
