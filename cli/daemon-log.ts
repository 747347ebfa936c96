import { z } from 'zod';
import { createLog, LOG_LEVELS, type Log } from '../shared/log.ts';
import { parseChoice } from './arguments.ts';
import { writesToJournal } from './journal.ts';
import type { DaemonSettings } from './settings.ts';

export const daemonLog = (usualLevel = 'info'): Log =>
  createLog(parseChoice('GPUGATE_LOG', z.enum(LOG_LEVELS), process.env.GPUGATE_LOG || usualLevel));

export const configuredLog = ({ logLevel = 'info', logFormat }: DaemonSettings): Log =>
  createLog(logLevel, logFormat ?? (writesToJournal() ? 'journal' : 'json'));
