import { isPresent, unique } from '../../shared/collections.ts';
import { parseCpuList } from '../../shared/cpu-list.ts';
import type { HostFacts } from '../../shared/facts/host.ts';
import { parseIpAddr, parseIpRoute } from '../../shared/formats/ip.ts';
import { roundTo } from '../../shared/stats.ts';
import { numberIn, type Probe, type Reader } from './probe.ts';

const CPUS = '/sys/devices/system/cpu';

/** What firmware shows where its maker set no serial. */
const PLACEHOLDER =
  /O\.?E\.?M|^(default string|not (specified|applicable|available)|system serial number|none|n\/a|unknown|0+|0?1234567890?)$/i;

const field = (text: string | null | undefined, pattern: RegExp) => pattern.exec(text ?? '')?.[1]?.trim() ?? null;

export const probeHost: Probe<'host'> = async (reader) => {
  const [release, kernel, bios, serial, meminfo, modules, driver, cpuinfo, cpu, clockSynced] = await Promise.all([
    reader.text('/etc/os-release'),
    reader.text('/proc/sys/kernel/osrelease'),
    reader.text('/sys/class/dmi/id/bios_version'),
    reader.text('/sys/class/dmi/id/product_serial'),
    reader.text('/proc/meminfo'),
    reader.text('/proc/modules'),
    reader.text('/proc/driver/nvidia/version'),
    // Its first processor is enough; the whole is half a megabyte on a large node.
    reader.host.files.read('/proc/cpuinfo').then(({ value }) => value?.toString().split('\n\n', 1)[0]),
    readCpus(reader),
    readClockSync(reader),
  ]);
  reader.keep(`${cpuinfo ?? ''}\n`);
  const memoryKiB = numberIn(field(meminfo, /^MemTotal:\s*(\d+)/m));
  const flags = field(cpuinfo, /^flags\s*:(.*)/m);
  return {
    value: {
      address: reader.address,
      os: field(release, /^PRETTY_NAME="?([^"\n]*)/m),
      kernel,
      bios,
      serial: serial && !PLACEHOLDER.test(serial) ? serial : null,
      virtual: flags === null ? null : flags.split(' ').includes('hypervisor'),
      uptimeSeconds: numberIn(await reader.text('/proc/uptime')),
      memoryGiB: memoryKiB === null ? null : roundTo(memoryKiB / 2 ** 20, 1),
      clockSynced,
      cpu: { model: field(cpuinfo, /^model name\s*:(.*)/m) ?? armModelOf(cpuinfo), ...cpu },
      gpuDirect: {
        peermemLoaded: modules === null ? null : /^(nvidia_peermem|nv_peer_mem) /m.test(modules),
        openDriver: driver === null ? null : driver.includes('Open Kernel Module'),
      },
    },
  };
};

/** An arm64 kernel names no model: it gives only the numbers of the core's maker and design. */
function armModelOf(cpuinfo: string | undefined): string | null {
  const [maker, part] = [field(cpuinfo, /^CPU implementer\s*:(.*)/m), field(cpuinfo, /^CPU part\s*:(.*)/m)];
  return maker && part && `arm64 implementer ${maker} part ${part}`;
}

async function readCpus(reader: Reader): Promise<Omit<HostFacts['cpu'], 'model'>> {
  const listed = (await reader.list(CPUS)).filter((name) => /^cpu\d+$/.test(name));
  const online = parseCpuList((await reader.text(`${CPUS}/online`)) ?? '').map((cpu) => `cpu${cpu}`);
  const cpus = online.length > 0 ? online : listed;
  const policies = await Promise.all(
    cpus.map(async (cpu) => {
      const governor = await reader.text(`${CPUS}/${cpu}/cpufreq/scaling_governor`);
      const megahertz = async (file: string) =>
        (numberIn(await reader.text(`${CPUS}/${cpu}/cpufreq/${file}`)) ?? 0) / 1000 || null;
      return governor
        ? { governor, limitMHz: await megahertz('scaling_max_freq'), maxMHz: await megahertz('cpuinfo_max_freq') }
        : null;
    }),
  );
  const known = policies.filter(isPresent);
  const [slowest] = known.filter(({ limitMHz }) => limitMHz).sort((a, b) => (a.limitMHz ?? 0) - (b.limitMHz ?? 0));

  const idleStates = await reader.list(`${CPUS}/cpu0/cpuidle`);
  // tuned and the like hold deep states off through this, without disabling them.
  const held = (await reader.host.files.read('/dev/cpu_dma_latency')).value;
  const allowedUs = held?.length === 4 ? held.readInt32LE() : Infinity;
  const latenciesUs = await Promise.all(
    idleStates.map(async (state) => {
      const text = (file: string) => reader.text(`${CPUS}/cpu0/cpuidle/${state}/${file}`);
      return (await text('disable')) === '1' ? 0 : (numberIn(await text('latency')) ?? 0);
    }),
  );
  return {
    count: cpus.length || null,
    governors: unique(known.map(({ governor }) => governor)).sort(),
    limitMHz: slowest?.limitMHz ?? null,
    maxMHz: slowest?.maxMHz ?? null,
    wakeLatencyUs: latenciesUs.length > 0 ? Math.max(0, ...latenciesUs.filter((each) => each <= allowedUs)) : null,
    hybrid: (await reader.text('/sys/devices/cpu_atom/cpus')) !== null,
  };
}

async function readClockSync(reader: Reader): Promise<boolean | null> {
  const systemd = field((await reader.run(['timedatectl', 'show'])).value?.stdout, /^NTPSynchronized=(yes|no)$/m);
  if (systemd) return systemd === 'yes';
  const leap = field((await reader.run(['chronyc', '-n', 'tracking'])).value?.stdout, /^Leap status\s*:(.*)/m);
  return leap === null ? null : leap !== 'Not synchronised';
}

export const probeInterfaces: Probe<'interfaces'> = (reader) => reader.parse(parseIpAddr, 'ip', '-j', '-d', 'addr');

export const probeRoutes: Probe<'routes'> = (reader) =>
  reader.parse(
    (stdout) => (stdout.trim() === '[]' ? { routes: [] } : parseIpRoute(stdout)),
    'ip',
    '-j',
    'route',
    'show',
    'table',
    'all',
  );
