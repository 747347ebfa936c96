import type { Nvlink, NvlinkGpu, NvlinkLink } from '../facts/nvlink.ts';
import { addMessage, ascending, linesOf, splitField, toCounter, toNumber, wordsOf } from './scan.ts';

const GPU = /^GPU (\d{1,4}): (.{1,100}?)(?: \(UUID: ([\w-]{1,80})\))?$/;
const LINK = /^Link (\d{1,4}): (.+)/;
const ALL_INACTIVE = /all links are inactive/i;
const FAILURE = /^(?:NVML: |Unable to |Failed to |Error\b)|GPU is lost/;

/** Spares a large file of another format the whole parse. */
const HINT = /GPU\s{1,4}\d{1,4}:/;

export const isNvidiaSmiNvlink = (text: string): boolean => HINT.test(text) && parseNvidiaSmiNvlink(text) !== null;

/** Reads `nvlink -s`, `nvlink -e`, or one after the other. */
export function parseNvidiaSmiNvlink(text: string): Nvlink | null {
  const gpus = new Map<string, NvlinkGpu>();
  const links = new Map<string, NvlinkLink>();
  const errors: string[] = [];
  let key = '';
  for (const raw of linesOf(text)) {
    const line = wordsOf(raw).join(' ');
    const [, index, model = '', uuid = null] = GPU.exec(line) ?? [];
    if (index !== undefined) {
      key = `${index} ${uuid}`;
      if (!gpus.has(key)) gpus.set(key, { index: Number(index), model, uuid, allInactive: false, links: [] });
      continue;
    }
    const gpu = gpus.get(key);
    const [, number, reading = ''] = LINK.exec(line) ?? [];
    if (gpu && number !== undefined) {
      const known = links.get(`${key} ${number}`);
      const link = known ?? {
        link: Number(number),
        active: null,
        speedGBps: null,
        errors: {},
        counters: {},
        bitErrorRates: {},
      };
      if (!readInto(link, reading) || known) continue;
      links.set(`${key} ${number}`, link);
      gpu.links.push(link);
    } else if (gpu && ALL_INACTIVE.test(line)) {
      gpu.allInactive = true;
    } else if (FAILURE.test(line)) {
      addMessage(errors, line);
    }
  }
  // `nvidia-smi -L` prints the same GPU lines, with nothing under them.
  const found = [...gpus.values()];
  return found.some((gpu) => gpu.allInactive || gpu.links.length > 0) ? { gpus: found, errors } : null;
}

function readInto(link: NvlinkLink, reading: string): boolean {
  const speedGBps = toNumber(/^(\S+) GB\/s$/.exec(reading)?.[1]);
  if (speedGBps !== null || /^<?(?:inactive|sleep)>?$/i.test(reading)) {
    // A sleeping link is up but saving power, and shows no speed.
    link.active = speedGBps === null ? /sleep/i.test(reading) : speedGBps > 0;
    link.speedGBps = speedGBps;
    return true;
  }
  const [label, value] = splitField(reading);
  const name = (label.toLowerCase().match(/[a-z0-9]+/g) ?? []).join('_');
  const rate = /(?:^|_)ber(?:_|$)/.test(name) ? toNumber(value) : null;
  const counter = toCounter(value);
  if (rate !== null) link.bitErrorRates[name] = rate;
  else if (counter === null || name === '') return false;
  else if (/error|discard|recovery/.test(name) && !/^(?:fec|raw|plr)_/.test(name)) link.errors[name] = counter;
  else link.counters[name] = counter;
  return true;
}

/** Null where only error counters were printed. */
export const activeCountOf = ({ links, allInactive }: NvlinkGpu): number | null =>
  !allInactive && links.length > 0 && links.every(({ active }) => active === null)
    ? null
    : links.filter(({ active }) => active).length;

export function summariseNvidiaSmiNvlink({ gpus }: Nvlink) {
  const links = gpus.flatMap((gpu) => gpu.links);
  const counted = links.filter((link) => Object.keys(link.errors).length > 0);
  return {
    gpus: gpus.length,
    activeLinksPerGpu: gpus.map(activeCountOf),
    speedsGBps: ascending(links.flatMap((link) => link.speedGBps ?? [])),
    inactive: gpus.some((gpu) => gpu.allInactive) || links.some((link) => link.active === false),
    linksWithErrors:
      counted.length === 0
        ? null
        : counted.filter((link) => Object.values(link.errors).some((count) => BigInt(count) > 0n)).length,
  };
}
