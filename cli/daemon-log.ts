import { z } from 'zod';
import { createLog, type Log } from '../shared/log.ts';
import { parseChoice } from './arguments.ts';

const levels = z.enum(['debug', 'info', 'warn', 'error', 'silent']);

export const daemonLog = (usualLevel = 'info'): Log =>
  createLog(parseChoice('GPUGATE_LOG', levels, process.env.GPUGATE_LOG || usualLevel));
