import { describe, expect, it } from 'vitest';
import { groupBy, unique } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import { parseDcgmiDiag, summariseDcgmiDiag } from '../../../shared/formats/dcgmi-diag.ts';
import { parseIbnetdiscover } from '../../../shared/formats/ibnetdiscover.ts';
import { parseIbstat, summariseIbstat } from '../../../shared/formats/ibstat.ts';
import { parseIbvDevinfo } from '../../../shared/formats/ibv-devinfo.ts';
import { parseIpAddr } from '../../../shared/formats/ip.ts';
import { parseIperf3 } from '../../../shared/formats/iperf3.ts';
import { parseKernelLog, summariseKernelLog } from '../../../shared/formats/kernel-log.ts';
import { parseMlnxQos } from '../../../shared/formats/mlnx-qos.ts';
import { parseMlxlink } from '../../../shared/formats/mlxlink.ts';
import { parseNcclTests, summariseNcclTests } from '../../../shared/formats/nccl-tests.ts';
import { parseNvidiaSmiNvlink, summariseNvidiaSmiNvlink } from '../../../shared/formats/nvidia-smi-nvlink.ts';
import { parseNvidiaSmiTopo, summariseNvidiaSmiTopo } from '../../../shared/formats/nvidia-smi-topo.ts';
import { parsePerftest, summarisePerftest } from '../../../shared/formats/perftest.ts';
import { parseSlurmTopology, summariseSlurmTopology } from '../../../shared/formats/slurm-topology.ts';
import { sum } from '../../../shared/stats.ts';
import { type CorpusEntry, corpusEntries, corpusText, hasCorpus, mismatches } from '../../support/corpus.ts';
import { detected, FORMATS } from './formats.ts';
import { MANGLINGS, read } from './manglings.ts';

const must = <T>(fact: T | null) => required(fact, 'the fact');
const folderOf = (entry: CorpusEntry) => entry.file.split('/')[0] ?? '';

/** Files whose format is not the one that their folder is named for. */
const MISFILED: Record<string, string[]> = {
  'nvidia-smi-topo/p2p-matrix-not-topo-m.txt': [],
  'nccl-debug/roce-single-node-nccl-tests.log': ['nccl-tests'],
};

/** Keys of `facts` that describe the file, or that no fact holds. */
const NOT_HELD = ['rootKey', 'wellFormed', 'format', 'reports', 'roceV2Ipv4GidIndexes'];

/** Each folder's facts, in the index's words. */
const FACTS: Record<string, (text: string) => object> = {
  'nccl-tests': (text) => {
    const [first, ...laterRuns] = summariseNcclTests(must(parseNcclTests(text))).runs;
    return { ...first, laterRuns };
  },
  'nvidia-smi-topo': (text) => {
    const summary = summariseNvidiaSmiTopo(must(parseNvidiaSmiTopo(text)));
    return { ...summary, gpuLink: summary.gpuLinks };
  },
  'nvidia-smi-nvlink': (text) => summariseNvidiaSmiNvlink(must(parseNvidiaSmiNvlink(text))),
  'dcgmi-diag': (text) => summariseDcgmiDiag(must(parseDcgmiDiag(text))),
  'slurm-topology': (text) => summariseSlurmTopology(must(parseSlurmTopology(text))),
  iperf3: (text) => must(parseIperf3(text)?.runs[0] ?? null),
  perftest: (text) => {
    const fact = must(parsePerftest(text));
    const { test = null, printedUnit = null, linkType = null, queuePairs = null } = fact.runs[0] ?? {};
    return { ...summarisePerftest(fact), test, unit: printedUnit, linkType, qps: queuePairs };
  },
  ibstat: (text) => {
    const fact = must(parseIbstat(text));
    const deviceNames = unique(fact.ports.map((port) => port.device));
    const summary = summariseIbstat(fact);
    return {
      ...summary,
      deviceNames,
      devices: deviceNames.length,
      ratesGbps: fact.ports.map((port) => port.rateGbps),
      linkLayers: fact.ports.map((port) => port.linkLayer),
      notActive: summary.notActive.map((port) => port.replace(':1 ', ': ')),
    };
  },
  ibnetdiscover: (text) => {
    const { switches, adapters, links, errors } = must(parseIbnetdiscover(text));
    const listings = (some: typeof links) => sum(some.map((link) => link.listings));
    const byRate = [...groupBy(links, (link) => `${link.lanes}x${link.speed}`)];
    return {
      switches: switches.length,
      cas: adapters.length,
      connectedPortLines: listings(links),
      linkRates: Object.fromEntries(byRate.map(([rate, alike]) => [rate, listings(alike)])),
      errorLines: errors.length,
    };
  },
  'kernel-log': (text) => {
    const fact = must(parseKernelLog(text));
    const xids = fact.events.filter((event) => event.kind === 'xid');
    const summary = summariseKernelLog(fact);
    return {
      ...summary,
      xidLines: sum(xids.map((event) => event.count)),
      xidDevices: unique(xids.map((event) => event.pciAddress?.replace(/\.0$/, ''))),
      aerReports: summary.pcieErrors,
      mlx5InsufficientPowerLines: fact.events.filter((event) => event.topic === 'power').length,
    };
  },
  mlxlink: (text) => ({ ...must(parseMlxlink(text)), linkDownCounter: Number(parseMlxlink(text)?.linkDowns) }),
  mlnx_qos: (text) => must(parseMlnxQos(text)),
  ibv_devinfo: (text) => {
    const { ports } = must(parseIbvDevinfo(text));
    return {
      devices: unique(ports.map((port) => port.device)),
      ports: ports.length,
      activePorts: ports.filter((port) => port.state === 'ACTIVE').length,
      linkLayers: ports.map((port) => port.linkLayer),
      activeMtus: ports.map((port) => port.activeMtuBytes),
      ratesGbps: ports.flatMap((port) => port.rateGbps ?? []),
      firmware: unique(ports.map((port) => port.firmware)).sort(),
    };
  },
  ip: (text) => {
    // Some samples have ip's output under a key of their authors' own.
    const saved = JSON.parse(text);
    const { interfaces } = must(parseIpAddr(JSON.stringify(saved.intf_status ?? saved)));
    return {
      interfaces: interfaces.length,
      operstates: Object.fromEntries(interfaces.map(({ name, state }) => [name, state])),
      mtus: Object.fromEntries(interfaces.map(({ name, mtuBytes }) => [name, mtuBytes])),
    };
  },
};

describe.skipIf(!hasCorpus)('the corpus', () => {
  it('has each file claimed by its own format and no other', () => {
    for (const entry of corpusEntries()) {
      const own = FORMATS.map(({ name }) => name).filter((name) => name === folderOf(entry));
      expect.soft(detected(read(corpusText(entry))), entry.file).toEqual(MISFILED[entry.file] ?? own);
    }
  });

  it("keeps NCCL's messages and nvidia-smi's XML through cleaning", () => {
    const messages = (text: string) => text.match(/[\w.-]{1,100}:\d+:\d+ \[\d+\] .*NCCL (?:INFO|WARN) .*/g);
    for (const entry of corpusEntries()) {
      const text = corpusText(entry);
      if (entry.format === 'nccl-log') expect(messages(read(text)), entry.file).toEqual(messages(text));
      if (entry.format === 'nvidia-smi-xml') expect(read(text), entry.file).toBe(text);
    }
  });

  it.each(FORMATS)('matches the summaries of $name, however they were saved', ({ name, schema, parse, summaryOf }) => {
    const entries = corpusEntries().filter((entry) => entry.format === name);
    expect(entries).not.toEqual([]);
    for (const entry of entries) {
      const text = corpusText(entry);
      const summary = summaryOf(read(text));
      schema.parse(parse(read(text)));
      expect.soft(mismatches(summary, entry.summary), entry.file).toEqual([]);
      for (const [how, mangle] of Object.entries(MANGLINGS)) {
        expect.soft(summaryOf(read(mangle(text))), `${entry.file} with ${how}`).toEqual(summary);
      }
    }
  });

  it.each(Object.entries(FACTS))('matches the facts of %s', (folder, factsOf) => {
    for (const entry of corpusEntries().filter((entry) => folderOf(entry) === folder && !MISFILED[entry.file])) {
      const expected = Object.fromEntries(Object.entries(entry.facts ?? {}).filter(([key]) => !NOT_HELD.includes(key)));
      expect.soft(mismatches(factsOf(read(corpusText(entry))), expected), entry.file).toEqual([]);
    }
  });
});
