import { unique } from '../collections.ts';
import { messageOf } from '../errors.ts';
import type { SlurmTopology } from '../facts/slurm-topology.ts';
import { expandWithRepeats, MAX_HOSTS } from '../hostlist.ts';
import { addMessage, toInteger, wordsOf } from './scan.ts';

/** A few bytes of ranges can name 65,536 nodes, so a whole file gets a bound too. */
const MAX_NAMES = 16 * MAX_HOSTS;

export const isSlurmTopology = (text: string): boolean => /^[ \t]{0,40}(?:Switch|Block)Name ?= ?[^\s#]/im.test(text);

/** Reads topology.conf, and `scontrol show topology`, where a switch also lists the nodes below its children. */
export function parseSlurmTopology(text: string): SlurmTopology | null {
  if (!isSlurmTopology(text)) return null;
  const topology: SlurmTopology = { switches: [], blocks: [], blockSizes: [], errors: [] };
  let budget = MAX_NAMES;

  function expand(hostlist: string | undefined): string[] {
    if (!hostlist || hostlist === '(null)') return [];
    try {
      if (budget <= 0) throw new Error('the file has too many names, or too many bad hostlists');
      const names = expandWithRepeats(hostlist);
      budget -= names.length;
      return unique(names);
    } catch (error) {
      budget -= MAX_HOSTS;
      addMessage(topology.errors, messageOf(error));
      return [];
    }
  }

  for (const line of text.replace(/\\[ \t\r]{0,8}\n[ \t]*/g, '').split('\n')) {
    const settings = readSettings(line);
    const switchName = settings.get('switchname');
    const blockName = settings.get('blockname');
    const sizes = settings.get('blocksizes');
    if (switchName && (settings.has('nodes') || settings.has('switches'))) {
      const switches = expand(settings.get('switches'));
      topology.switches.push({
        name: switchName,
        nodes: switches.length > 0 ? [] : expand(settings.get('nodes')),
        switches,
      });
    } else if (blockName) {
      topology.blocks.push({ name: blockName, nodes: expand(settings.get('nodes')) });
    } else if (['switchname', 'blockname', 'nodes', 'switches'].some((key) => settings.has(key))) {
      addMessage(topology.errors, `this line lacks its name or its members: ${line}`);
    }
    if (sizes) topology.blockSizes = sizes.split(',').flatMap((size) => toInteger(size) ?? []);
  }
  return topology;
}

/** Slurm ignores the case of keys. */
function readSettings(line: string): Map<string, string> {
  const words = wordsOf((line.split('#', 1)[0] ?? '').replace(/ ?= ?/g, '='));
  return new Map(
    words.map((word) => {
      const [key = '', value = ''] = word.split('=', 2);
      return [key.toLowerCase(), value.replaceAll('"', '')];
    }),
  );
}

export function summariseSlurmTopology({ switches, blocks }: SlurmTopology) {
  const groups = [...switches, ...blocks];
  return {
    switches: switches.length,
    blocks: blocks.length,
    groupsWithNodes: groups.filter((group) => group.nodes.length > 0).length,
    nodes: unique(groups.flatMap((group) => group.nodes)).length,
  };
}
