import { execFile } from 'node:child_process';
import { fstatSync } from 'node:fs';
import pLimit from 'p-limit';
import type { Clock } from '../shared/clock.ts';
import { every, systemClock } from '../shared/clock.ts';
import type { Log } from '../shared/log.ts';
import { oneLine } from '../shared/text.ts';

/** Children inherit JOURNAL_STREAM, so systemd asks that it be compared with the descriptor. */
export function writesToJournal(): boolean {
  if (!process.env.JOURNAL_STREAM) return false;
  const { dev, ino } = fstatSync(2);
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}

/** systemd keeps only a line of text for a daemon, so `setup` reads the agent's state from that, also of an older agent. */
const AGENT_STATES = { waiting: 'Waiting to be listed', listed: 'Listed as' } as const;
type AgentState = keyof typeof AGENT_STATES;

export const agentStatusOf = (state: AgentState, detail: string): string => `${AGENT_STATES[state]} ${detail}`;

export const isAgentState = (state: AgentState, status: string): boolean => status.startsWith(AGENT_STATES[state]);

/** Tells systemd that a daemon is ready, and that its event loop still turns. Without systemd it does nothing. */
export function connectServiceManager(log: Log, clock: Clock = systemClock, env = process.env) {
  const { NOTIFY_SOCKET, WATCHDOG_USEC, PATH } = env;
  // A tool that inherited these would speak for the daemon.
  for (const name of ['NOTIFY_SOCKET', 'WATCHDOG_USEC', 'WATCHDOG_PID']) delete env[name];
  const inOrder = pLimit(1);
  let state: string[] = [];

  // Node has no Unix datagram sockets. Each message holds the whole state, since systemd before 246 can lose one.
  const send = (): Promise<void> =>
    inOrder(
      () =>
        new Promise((resolve) => {
          if (!NOTIFY_SOCKET) return resolve();
          execFile(
            'systemd-notify',
            ['WATCHDOG=1', ...state],
            { env: { NOTIFY_SOCKET, PATH }, timeout: 10_000 },
            (error) => {
              if (error) log.warn(`systemd-notify failed: ${oneLine(error.message)}`);
              resolve();
            },
          );
        }),
    );

  const watchdogMs = Number(WATCHDOG_USEC) / 1000;
  if (NOTIFY_SOCKET && watchdogMs > 0) every(clock, watchdogMs / 3, send);

  return {
    /** The status is what `systemctl status` shows. */
    ready(status: string): Promise<void> {
      state = ['READY=1', `STATUS=${oneLine(status)}`];
      return send();
    },
  };
}
