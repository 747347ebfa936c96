import type { Database } from 'better-sqlite3';
import { groupBy } from '../../shared/collections.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { Facts } from '../../shared/facts/index.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import { createSharer, sharedWith } from '../../shared/sharing.ts';
import { type Attempt, isProbe, type MemberResult, type Round } from '../engine/model/run.ts';

interface AttemptRow {
  id: number;
  round: number;
  position: number;
  stage: string;
  started_at_ms: number;
  ended_at_ms: number;
  members_json: string;
  task_json: string;
}

const ROW = Symbol('the row of its attempt');

type Member = Omit<MemberResult, 'facts'>;
type Answer = { node: string; envelopes: Fact[] };
type NodeFact = Fact & { node: string };

const SELECT_ATTEMPTS = `
  SELECT attempts.*, stage, tasks.json AS task_json FROM attempts JOIN tasks USING (run_id, round, position)
  WHERE run_id = ?`;

export function evidenceTables(db: Database) {
  const addTask = db.prepare('INSERT INTO tasks VALUES (?, ?, ?, ?, ?)');
  const addAttempt = db.prepare('INSERT INTO attempts VALUES (NULL, ?, ?, ?, ?, ?, ?)');
  const addFact = db.prepare('INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?)');
  const factsOf = db.prepare<[number], Omit<NodeFact, 'rawGzip'>>(
    'SELECT node, kind, version, json FROM facts WHERE attempt_id = ?',
  );
  const rawOf = db.prepare<[number], NodeFact>('SELECT *, raw_gzip AS rawGzip FROM facts WHERE attempt_id = ?');

  function factsByNodeOf(attemptRow: number): Map<string, Facts> {
    const envelopes = groupBy(factsOf.all(attemptRow), ({ node }) => node);
    return new Map([...envelopes].map(([node, own]) => [node, openFacts(own)]));
  }

  /** Those of the attempt that was last asked for, since its members are read together. */
  let atHand = { row: 0, facts: new Map<string, Facts>() };
  const storedFacts = {
    enumerable: true,
    get(this: { node: string; [ROW]: number }): Facts {
      if (atHand.row !== this[ROW]) atHand = { row: this[ROW], facts: factsByNodeOf(this[ROW]) };
      return atHand.facts.get(this.node) ?? {};
    },
  };

  /**
   * Gives attempts in the form in which one run holds them. A benchmark's facts are turned into readings once, so they
   * stay in the database. Every check reads those of the probes, which are held once where they are equal.
   */
  function createKeeper() {
    const share = createSharer();
    const earlier = new Map<string, Facts>();
    function probed(node: string, facts: Facts): Facts {
      const own: Record<string, unknown> = earlier.get(node) ?? {};
      const shared: Facts = Object.fromEntries(
        Object.entries(facts).map(([kind, fact]) => [
          kind,
          own[kind] ? sharedWith(fact, own[kind]) : share(kind, fact),
        ]),
      );
      earlier.set(node, { ...own, ...shared });
      return shared;
    }

    return (row: number, attempt: Omit<Attempt, 'results'>, members: Member[], facts?: Map<string, Facts>): Attempt => {
      if (facts) atHand = { row, facts };
      const task = share(`task ${attempt.stage} ${'rail' in attempt.task && attempt.task.rail}`, attempt.task);
      const results = members.map(({ node, interruption }) => {
        const member = interruption ? { node, interruption } : { node };
        const stored = Object.defineProperties(member, { [ROW]: { value: row }, facts: storedFacts }) as MemberResult;
        return isProbe(task) ? { ...member, facts: probed(node, stored.facts) } : stored;
      });
      return { ...attempt, task, results };
    };
  }

  const attemptOf = (row: AttemptRow, keep = createKeeper()): Attempt =>
    keep(
      row.id,
      {
        round: row.round,
        index: row.position,
        stage: row.stage,
        task: JSON.parse(row.task_json),
        startedAtMs: row.started_at_ms,
        endedAtMs: row.ended_at_ms,
      },
      JSON.parse(row.members_json),
    );

  const insertAttempt = db.transaction((runId: string, attempt: Attempt, answers: readonly Answer[]): number => {
    const members = JSON.stringify(attempt.results.map(({ node, interruption }) => ({ node, interruption })));
    const { round, index, startedAtMs, endedAtMs } = attempt;
    const row = Number(addAttempt.run(runId, round, index, startedAtMs, endedAtMs, members).lastInsertRowid);
    for (const { node, envelopes } of answers) {
      for (const { kind, version, json, rawGzip } of envelopes) addFact.run(row, node, kind, version, json, rawGzip);
    }
    return row;
  });

  return {
    addRound: db.transaction((runId: string, { index, stage, tasks }: Round) => {
      for (const [position, task] of tasks.entries()) addTask.run(runId, index, position, stage, JSON.stringify(task));
    }),

    /** Returns a function that stores an attempt of the run, and gives it back in the form to hold it in. */
    attemptWriter(runId: string) {
      const keep = createKeeper();
      return (attempt: Attempt, answers: readonly Answer[]): Attempt => {
        const facts = new Map(attempt.results.map((result) => [result.node, result.facts]));
        return keep(insertAttempt(runId, attempt, answers), attempt, attempt.results, facts);
      };
    },

    attemptsOf(runId: string): Attempt[] {
      const keep = createKeeper();
      const rows = db.prepare<[string], AttemptRow>(`${SELECT_ATTEMPTS} ORDER BY round, position`).all(runId);
      return rows.map((row) => attemptOf(row, keep));
    },

    attempt(runId: string, round: number, index: number): { attempt: Attempt; envelopes: NodeFact[] } | null {
      const row = db
        .prepare<unknown[], AttemptRow>(`${SELECT_ATTEMPTS} AND round = ? AND position = ?`)
        .get(runId, round, index);
      return row ? { attempt: attemptOf(row), envelopes: rawOf.all(row.id) } : null;
    },

    lastRoundOf(runId: string): Round | null {
      const sql = `SELECT round, stage, json FROM tasks
        WHERE run_id = @runId AND round = (SELECT max(round) FROM tasks WHERE run_id = @runId) ORDER BY position`;
      const rows = db.prepare<{ runId: string }, { round: number; stage: string; json: string }>(sql).all({ runId });
      const [first] = rows;
      return first ? { index: first.round, stage: first.stage, tasks: rows.map(({ json }) => JSON.parse(json)) } : null;
    },
  };
}
