import { readFileSync } from 'node:fs';
import { agentConfigSchema } from '../../agent/config.ts';
import { agentSettingsSchema, parseConfig, serverSettingsSchema } from '../../cli/settings.ts';
import { readTopology } from '../../cli/topology/read.ts';
import { serverConfigSchema } from '../../server/config.ts';
import { readVendorList } from '../../server/deliveries/vendor-list.ts';
import { resolveProfile } from '../../server/profiles/resolve.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { NO_TOPOLOGY, topologySchema } from '../../shared/topology.ts';
import { parseSource, yamlSource } from '../../shared/yaml-file.ts';
import { scenarioSchema } from '../../sim/scenario.ts';

const samples = (...names: string[]) => names.map((name) => readFileSync(`test/fixtures/${name}`, 'utf8'));
const yaml = (text: string) => yamlSource(text, 'FILE');

/** Every reader of what users type, with files that it accepts. */
export const USER_INPUTS = [
  { name: 'profile', samples: samples('inputs/profile.yaml'), read: (text) => resolveProfile(yaml(text)) },
  {
    name: 'agent',
    samples: samples('inputs/agent.yaml'),
    read: (text) => parseConfig(yaml(text), agentSettingsSchema, agentConfigSchema),
  },
  {
    name: 'server',
    samples: samples('inputs/server.yaml'),
    read: (text) => parseConfig(yaml(text), serverSettingsSchema, serverConfigSchema),
  },
  {
    name: 'scenario',
    samples: samples('inputs/scenario.json'),
    read: (text) => parseSource(yaml(text), scenarioSchema),
  },
  { name: 'vendor', samples: samples('inputs/vendor-nodes.csv', 'inputs/vendor-parts.csv'), read: readVendorList },
  {
    name: 'topology',
    samples: samples(
      'inputs/topology-rows.csv',
      'inputs/topology-columns.csv',
      'inputs/topology.conf',
      'formats/ibnetdiscover/topology.txt',
    ),
    // What the command reads, the server must take.
    read: (text) => topologySchema.parse({ ...NO_TOPOLOGY, ...readTopology(text, 'FILE') }),
  },
  { name: 'hostlist', samples: ['gpu[01-04,9],r[1-2]n[1-2]-ib head'], read: expandHostlist },
];
