import type { Database } from 'better-sqlite3';
import { groupBy } from '../../shared/collections.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import type { Attempt, MemberResult, Round } from '../engine/model/run.ts';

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

  function attemptOf(row: AttemptRow): Attempt {
    const envelopes = groupBy(factsOf.all(row.id), ({ node }) => node);
    const members: Omit<MemberResult, 'facts'>[] = JSON.parse(row.members_json);
    return {
      round: row.round,
      index: row.position,
      stage: row.stage,
      task: JSON.parse(row.task_json),
      startedAtMs: row.started_at_ms,
      endedAtMs: row.ended_at_ms,
      results: members.map((member) => ({ ...member, facts: openFacts(envelopes.get(member.node) ?? []) })),
    };
  }

  return {
    addRound: db.transaction((runId: string, { index, stage, tasks }: Round) => {
      for (const [position, task] of tasks.entries()) addTask.run(runId, index, position, stage, JSON.stringify(task));
    }),

    addAttempt: db.transaction(
      (runId: string, attempt: Attempt, answers: readonly { node: string; envelopes: Fact[] }[]) => {
        const members = JSON.stringify(attempt.results.map(({ node, interruption }) => ({ node, interruption })));
        const id = addAttempt.run(
          runId,
          attempt.round,
          attempt.index,
          attempt.startedAtMs,
          attempt.endedAtMs,
          members,
        ).lastInsertRowid;
        for (const { node, envelopes } of answers) {
          for (const { kind, version, json, rawGzip } of envelopes) addFact.run(id, node, kind, version, json, rawGzip);
        }
      },
    ),

    attemptsOf: (runId: string): Attempt[] =>
      db.prepare<[string], AttemptRow>(`${SELECT_ATTEMPTS} ORDER BY round, position`).all(runId).map(attemptOf),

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
