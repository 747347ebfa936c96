import { type Clock, every } from '../../shared/clock.ts';
import type { JournalEntry } from '../store/journal.ts';
import { isStorageFailure, type Store } from '../store/store.ts';

const SAVE_MS = 10_000;
const MAX_UNSAVED = 100_000;

/** What befalls the nodes, kept to explain a job's end later. It is saved in batches, and decides no status. */
export function createJournal(store: Store, clock: Clock) {
  const unsaved: JournalEntry[] = [];

  function save(): void {
    try {
      if (unsaved.length > 0) store.journal.add(unsaved);
      unsaved.length = 0;
    } catch (error) {
      if (!isStorageFailure(error)) throw error;
    }
  }
  const stop = every(clock, SAVE_MS, save);

  return {
    save,
    note(node: string, kind: JournalEntry['kind'], text: string, atMs = clock.nowMs(), key = `${atMs} ${text}`): void {
      if (unsaved.length < MAX_UNSAVED) unsaved.push({ node, kind, text, atMs: Math.round(atMs), key });
    },
    close(): void {
      stop();
      save();
    },
  };
}
