import { append } from '../../shared/collections.ts';
import type { GpuFigure, GpuResult } from '../../shared/facts/gpu-tests.ts';
import { median, roundTo } from '../../shared/stats.ts';
import { loadLibrary, output, statusCalls } from './native.ts';

const SM_CLOCK = 1;
const CORE_SENSOR = 0;
const MEMORY_TEMPERATURE_FIELD = 82;
/** Hardware slowdown, heat as software and as hardware sees it, and the power brake. The power cap is normal. */
const FAULTY_SLOWDOWNS = 0x08n | 0x20n | 0x40n | 0x80n;
const SAMPLE_EVERY_MS = 250;

type Figures = GpuResult['figures'];

/** One GPU's link, clock, heat and power, through NVML, so that they are read at the very moment of the load. */
export function openSensors(pciAddress: string) {
  const library = loadLibrary('libnvidia-ml.so.1', "Install NVIDIA's driver.");
  const bind = statusCalls(library, (name, status) => new Error(`${name} failed (${status})`));
  bind('nvmlInit_v2', '')();
  const device = output((into) => bind('nvmlDeviceGetHandleByPciBusId_v2', 'const char*, void*')(pciAddress, into));

  function reader(name: string, ...selector: number[]): () => bigint | undefined {
    const call = library.func(`int nvmlDeviceGet${name}(uint64_t, ${selector.map(() => 'int, ').join('')}void*)`);
    return () => {
      const into = new BigUint64Array(1);
      return call(device, ...selector, into) === 0 ? into[0] : undefined;
    };
  }
  const getFields = library.func('int nvmlDeviceGetFieldValues(uint64_t, int, void*)');
  function memoryTemperature(): bigint | undefined {
    // An nvmlFieldValue_t: its id comes first, its status at byte 28, and its value at 32.
    const field = Buffer.alloc(40);
    field.writeUInt32LE(MEMORY_TEMPERATURE_FIELD);
    const known = getFields(device, 1, field) === 0 && field.readUInt32LE(28) === 0 && field.readUInt32LE(32) > 0;
    return known ? BigInt(field.readUInt32LE(32)) : undefined;
  }

  const most = (values: bigint[]) => Math.max(...values.map(Number));
  const middle = (values: bigint[]) => median(values.map(Number));
  const sensors = {
    pcieGeneration: [reader('CurrPcieLinkGeneration'), most],
    pcieMaxGeneration: [reader('MaxPcieLinkGeneration'), most],
    smMHz: [reader('ClockInfo', SM_CLOCK), middle],
    temperatureC: [reader('Temperature', CORE_SENSOR), most],
    memoryTemperatureC: [memoryTemperature, most],
    powerW: [reader('PowerUsage'), (values) => Math.round(middle(values) / 1000)],
    throttledPercent: [
      reader('CurrentClocksThrottleReasons'),
      (values) => roundTo((100 * values.filter((reasons) => reasons & FAULTY_SLOWDOWNS).length) / values.length, 1),
    ],
  } satisfies Partial<Record<GpuFigure, [() => bigint | undefined, (values: bigint[]) => number]>>;

  /** Starts a series. Call `sample` while work is queued: it keeps its own pace. */
  return (...names: (keyof typeof sensors)[]) => {
    const series = new Map<keyof typeof sensors, bigint[]>();
    let dueAtMs = 0;
    return {
      sample(now = false): void {
        if (!now && performance.now() < dueAtMs) return;
        dueAtMs = performance.now() + SAMPLE_EVERY_MS;
        for (const name of names) {
          const value = sensors[name][0]();
          if (value !== undefined) append(series, name, value);
        }
      },
      figures: (): Figures => Object.fromEntries([...series].map(([name, values]) => [name, sensors[name][1](values)])),
    };
  };
}
