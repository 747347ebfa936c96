import type { DoctorProblem } from '../../shared/doctor.ts';
import { oneLine } from '../../shared/text.ts';

const SET_CLOCK = 'Run chrony or systemd-timesyncd against one source on every machine.';

const REMEDIES = {
  'agent.unreachable':
    'On the node: systemctl status gpugate-agent. Open its port to the server. For a node that has gone for good: gpugate remove NAME.',
  'agent.certificate': "Set the node's clock and restart its agent, which then renews its certificate.",
  'agent.version': "Install the server's version of gpugate-agent.",
  'agent.slow': 'A tool on the node is slow or stuck. `gpugate check --probes-only` there names it.',
  'agent.memlock': 'Run the agent under its unit, which sets LimitMEMLOCK=infinity: gpugate setup agent.',
  'agent.kernel-log': 'Run the agent as root, with /dev/kmsg in reach.',
  'clock.node': SET_CLOCK,
  'clock.server': SET_CLOCK,
  'driver.missing': "Install NVIDIA's driver, which brings nvidia-smi and libcuda.",
  'library.nccl': "Install libnccl2, or set nccl.library in the agent's config to the one that jobs use.",
  'library.cublas': "Install libcublas, or set cublas.library in the agent's config.",
  'tool.missing': 'Install the package.',
  'ports.inbound':
    'Let the other nodes reach its ephemeral TCP ports (net.ipv4.ip_local_port_range), which NCCL, iperf3 and perftest listen on.',
  'ports.outbound': "Let it open TCP connections to the other nodes' ephemeral ports, and check its routes.",
  'ports.between': 'Check the routes and filters between these nodes, for the whole range of ephemeral TCP ports.',
  'pod.gpu':
    "Set the chart's agent.runtimeClassName to the class of NVIDIA's runtime, or use one of the other ways in docs/kubernetes.md.",
  'pod.rdma':
    'Load the module ib_uverbs on the node and replace the pod, which must be privileged or request an RDMA resource.',
  'pod.memlock': "Give the pod IPC_LOCK: the chart's agent.securityContext is privileged by default.",
  'pod.shm': "Mount an emptyDir of medium Memory at /dev/shm: the chart's agent.sharedMemory.",
  'kubernetes.rights': "Give the server's service account those rights. `helm upgrade` restores the chart's.",
  'kubernetes.unreachable':
    "Let the server's pod reach the API. Verdicts hold meanwhile, but no taint moves and no test starts.",
  'kubernetes.unknown-node': "Set the agent's name to that of its Node.",
  'kubernetes.no-gpus':
    "Start NVIDIA's device plugin there. With DRA there is none, and a test ends only once a pod is bound.",
  'slurm.hooks-missing': 'On the node: gpugate setup slurm --token-file FILE.',
  'slurm.hooks-broken': 'Mend /etc/gpugate/slurm/settings, or run gpugate setup slurm again. The hooks need curl.',
  'slurm.token':
    'Make one with `gpugate token create --role read`, and on the node: gpugate setup slurm --token-file FILE.',
  'slurm.unknown-node':
    'Install the agent there: gpugate setup agent. If it has joined under another name, set name in its config.',
  'slurm.other-node':
    "Give it hooks that do nothing, and undrain it if need be: for hook in prolog health-check; do echo '#!/bin/sh' | install -D /dev/stdin /etc/gpugate/slurm/$hook.sh; done",
  'slurm.config':
    'Add the lines that `gpugate setup slurm` prints on a node to slurm.conf. Then: scontrol reconfigure.',
  'slurm.unreadable': 'Run doctor where sinfo and scontrol work.',
} as const;

const withSeverity =
  (severity: DoctorProblem['severity']) =>
  (node: string | null, code: keyof typeof REMEDIES, message: string, detail?: string): DoctorProblem => ({
    node,
    code,
    severity,
    message: oneLine(message),
    ...(detail !== undefined && { detail: oneLine(detail) }),
    remedy: REMEDIES[code],
  });

export const problem = { fail: withSeverity('fail'), warn: withSeverity('warn') };
