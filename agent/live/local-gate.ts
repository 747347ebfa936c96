import { join } from 'node:path';
import { z } from 'zod';
import type { DataDir } from '../../shared/data-dir.ts';
import { messageOf } from '../../shared/errors.ts';
import type { BootLog } from '../../shared/facts/boot-log.ts';
import { bootLogSchema } from '../../shared/facts/boot-log.ts';
import { tryParseJson } from '../../shared/formats/json.ts';
import { SetGateRequest } from '../../shared/gen/gpugate/v1/agent.ts';
import { eventKeyOf, fitsAny } from '../../shared/live.ts';
import type { Log } from '../../shared/log.ts';
import { oneLine, plural } from '../../shared/text.ts';
import type { KernelTime } from '../host/host.ts';

const STATE_FILE = 'live.json';
/** For the Slurm hooks: a line as from the gate route, and then `unreported BOOT_ID` if it is not the server's. */
const GATE_FILE = 'gate';
/** For the prolog: `NODE BOOT_ID UPTIME_SECONDS` of the server's last `allow` while that stands, or else an empty line. */
const CONFIRMED_FILE = 'confirmed';
const MAX_LINE_LENGTH = 165;

const stateSchema = z.object({
  orders: z.string().transform((base64, context) => {
    try {
      return SetGateRequest.decode(Buffer.from(base64, 'base64'));
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  }),
  log: bootLogSchema.nullable(),
});

export interface GateState {
  /** The server's last. */
  orders: SetGateRequest;
  log: BootLog | null;
}

/** The server's last answer, unless something that it calls fatal has happened since. */
function localAnswerOf({ orders, log }: GateState, workingGpus: number | null): string {
  if (orders.answer.startsWith('deny')) return orders.answer;
  const fatal = log?.events.find(
    (event) =>
      !event.beforeEnrolment &&
      fitsAny(orders.fatalEvents, event) &&
      !orders.judgedEvents.includes(eventKeyOf(log.bootId, event)),
  );
  if (fatal) return `deny kernel: ${fatal.line}`;
  if (workingGpus !== null && workingGpus < orders.leastGpus)
    return `deny gpu.count: found ${plural(workingGpus, 'working GPU')}, not ${orders.leastGpus}`;
  return orders.answer;
}

export function openLocalGate(node: string, dataDir: DataDir, log: Log) {
  const written = new Map([STATE_FILE, GATE_FILE].map((name) => [name, dataDir.read(name)]));
  // systemd's, in memory.
  const runtimeFolder = process.env.RUNTIME_DIRECTORY?.split(':')[0];
  const writeConfirmed = dataDir.volatileLine(
    CONFIRMED_FILE,
    runtimeFolder && join(runtimeFolder, `${node}.${CONFIRMED_FILE}`),
  );
  let lastCause = '';
  let allows = false;
  let allowedAt: KernelTime | null = null;

  function write(name: string, text: string): void {
    if (written.get(name) === text) return;
    try {
      if (name === CONFIRMED_FILE) writeConfirmed(text);
      else dataDir.write(name, text, 'public');
      written.set(name, text);
    } catch (error) {
      if (messageOf(error) !== lastCause) log.error(`the gate's answer is not saved: ${messageOf(error)}`);
      lastCause = messageOf(error);
    }
  }

  const publishConfirmation = () =>
    write(
      CONFIRMED_FILE,
      allows && allowedAt ? `${node} ${allowedAt.bootId} ${Math.floor(allowedAt.uptimeSeconds)}` : '',
    );
  publishConfirmation();

  const saved: GateState = stateSchema.safeParse(tryParseJson(written.get(STATE_FILE) ?? '')).data ?? {
    orders: SetGateRequest.decode(Buffer.alloc(0)),
    log: null,
  };

  return {
    saved,
    /** When the server is last known to have said `allow`; null if it has since denied, or could no longer tell us. */
    setAllowedAt(time: KernelTime | null): void {
      allowedAt = time;
      publishConfirmation();
    },
    /** Writes only what has changed, or could not be written before. */
    save(state: GateState, workingGpus: number | null): void {
      if (!state.orders.answer) return;
      const answer = localAnswerOf(state, workingGpus);
      // First, since it needs no room on a full disk and does not wait for a slow one.
      allows = answer === 'allow';
      publishConfirmation();
      write(
        GATE_FILE,
        `${oneLine(answer, MAX_LINE_LENGTH)}\n${answer === state.orders.answer ? '' : `unreported ${state.log?.bootId ?? ''}\n`}`,
      );
      const orders = Buffer.from(SetGateRequest.encode(state.orders).finish()).toString('base64');
      write(STATE_FILE, JSON.stringify({ orders, log: state.log }));
    },
  };
}
