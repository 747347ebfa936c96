import type { Facts } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import { ncclSelects } from '../../../shared/nccl-selection.ts';
import { isKnownNcclVariable } from '../../../shared/nccl-variables.ts';
import { setUpSeverity } from '../kit/codes.ts';
import { isVerbsPort } from '../kit/links.ts';
import { ncclLimits, requiresRdma } from '../kit/nccl/limits.ts';
import { fabricPortsOf } from '../kit/parts.ts';
import { routableGidsOf } from '../kit/roce.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus, needsRdma } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';

const CONTAINER_BRIDGE = /^(docker|virbr|br-|cni|flannel|cali|veth|cilium)/;

const codes = defineCodes({
  'nccl.ifname': {
    meaning: 'NCCL_SOCKET_IFNAME selects no interface with an address, or selects a container bridge first',
    remedy: 'Name an interface that this node has. Entries are prefixes; "=" makes them exact, and "^" excludes them.',
    ifShared: 'set-up',
  },
  'nccl.hca': {
    meaning: 'NCCL_IB_HCA leaves fabric ports out, or takes in others',
    remedy: 'List the fabric ports after "=": without it, mlx5_1 also matches mlx5_11.',
    ifShared: 'set-up',
  },
  'nccl.gid-index': {
    meaning: 'NCCL_IB_GID_INDEX forces an index that is not the RoCE v2 GID on this node',
    remedy: 'Leave it unset on NCCL 2.21 and later, which finds the GID for each port.',
    ifShared: 'set-up',
  },
  'nccl.rdma-disabled': {
    meaning: 'A setting turns RDMA off',
    remedy: 'Remove NCCL_IB_DISABLE or NCCL_NET=Socket.',
    ifShared: 'set-up',
  },
  'nccl.topology-file': {
    meaning:
      "NCCL_TOPO_FILE names a file that is not there. NCCL goes on without it, and in a virtual machine then misplaces the GPUs' ports",
    remedy: "Install the file that the machine's maker or cloud provides, or remove the setting.",
    ifShared: 'set-up',
  },
  'nccl.unknown-setting': {
    meaning: 'A name that NCCL does not read. It only warns, since a plugin may',
    remedy: 'Correct or remove it. The InfiniBand timeout is NCCL_IB_TIMEOUT, and nccl.conf takes no "export".',
  },
});

interface Flaw {
  code: keyof typeof codes.table;
  /** Whether jobs break, or are only worse off. */
  breaks: boolean;
  why: string;
}

interface Machine {
  facts: Facts;
  /** The fabric ports. */
  ports: RdmaPort[];
  wantsRdma: boolean;
}

const RULES: Record<string, (value: string, machine: Machine) => Flaw | false | undefined> = {
  NCCL_SOCKET_IFNAME(value, { facts }) {
    const usable = facts.interfaces?.value?.interfaces
      .filter(({ addresses }) => addresses.length > 0)
      .map(({ name }) => name);
    const [first] = usable?.filter((name) => ncclSelects(value, name)) ?? [];
    if (usable && first === undefined)
      return { code: 'nccl.ifname', breaks: true, why: `selects none of ${usable.join(', ')}` };
    return (
      CONTAINER_BRIDGE.test(first ?? '') && {
        code: 'nccl.ifname',
        breaks: false,
        why: `selects the bridge ${first} first`,
      }
    );
  },

  NCCL_IB_HCA(value, { facts, ports }) {
    const names = (some: RdmaPort[]) => some.map(({ name }) => name).join(', ');
    const left = ports.filter((port) => isVerbsPort(port) && !ncclSelects(value, port.name));
    if (left.length > 0) return { code: 'nccl.hca', breaks: true, why: `leaves out ${names(left)}` };
    const extra = facts.rdma?.value?.ports.filter(
      (port) => port.state === 'ACTIVE' && !ports.includes(port) && ncclSelects(value, port.name),
    );
    return (
      ports.length > 0 &&
      Boolean(extra?.length) && { code: 'nccl.hca', breaks: false, why: `also selects ${names(extra ?? [])}` }
    );
  },

  NCCL_IB_GID_INDEX(value, { ports }) {
    const wrong = ports.find(
      (port) => routableGidsOf(port).length > 0 && !routableGidsOf(port).some(({ index }) => index === Number(value)),
    );
    if (!wrong || Number(value) < 0) return false;
    return {
      code: 'nccl.gid-index',
      breaks: true,
      why: `is wrong for ${wrong.name}, whose RoCE v2 GID is at ${routableGidsOf(wrong)[0]?.index}`,
    };
  },

  NCCL_IB_DISABLE: (value, { wantsRdma }) =>
    wantsRdma && Number(value) > 0 && { code: 'nccl.rdma-disabled', breaks: true, why: 'turns RDMA off' },

  NCCL_NET: (value, { wantsRdma }) =>
    wantsRdma && /^socket$/i.test(value) && { code: 'nccl.rdma-disabled', breaks: true, why: 'turns RDMA off' },
};

export const ncclSettings = defineCheck({
  id: 'nccl.settings',
  summary: "NCCL's settings, in /etc/nccl.conf, the agent's config and the profile, fit what the node has.",
  needs: ['ncclSetup'],
  dependsOn: [],
  limits: [],
  codes: [codes],
  requiredBy: needsGpus,
  judge({ node, facts: { ncclSetup }, profile, cohort }) {
    const machine = {
      facts: cohort.factsOf(node),
      ports: fabricPortsOf(cohort, node),
      wantsRdma: requiresRdma(profile),
    };
    // Only nccl.conf is the node's own. A mistake in our settings must not drain it.
    const sources = [
      { where: '/etc/nccl.conf', settings: ncclSetup.fileSettings, broken: 'fail' },
      { where: "the agent's config", settings: ncclSetup.agentSettings, broken: 'error' },
      { where: 'the profile', settings: ncclLimits.of(profile).env, broken: 'error' },
    ] as const;

    const findings = sources.flatMap(({ where, settings, broken }) =>
      Object.entries(settings).map(([name, value]) => {
        const unknown: Flaw | false = name.includes('NCCL_') && {
          code: 'nccl.unknown-setting',
          breaks: false,
          why: 'is not a name that NCCL reads',
        };
        const flaw = isKnownNcclVariable(name) ? RULES[name]?.(String(value), machine) : unknown;
        return (
          flaw &&
          codes.at(flaw.breaks ? broken : 'warn', flaw.code, {
            observed: value,
            message: `${name}=${value} in ${where} ${flaw.why}`,
          })
        );
      }),
    );
    const lacking = ncclSetup.missingTopologyFile;
    const topology =
      lacking &&
      codes.at(needsRdma(profile) ? setUpSeverity(cohort) : 'warn', 'nccl.topology-file', {
        message: `NCCL_TOPO_FILE names ${lacking}, which cannot be read`,
      });
    return [outcome([...findings, topology])];
  },
});
