import { parseNvidiaSmiXml } from '../../shared/formats/nvidia-smi-xml.ts';
import type { Probe } from './probe.ts';

export const probeGpus: Probe<'gpus'> = (reader) => reader.parse(parseNvidiaSmiXml, 'nvidia-smi', '-q', '-x');
