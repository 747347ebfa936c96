const SUMMARY = (row: string) => `json_remove(${row}.run_json, '$.nodes', '$.fabric')`;

export const ACCEPTANCE_SCHEMA = `
  CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at_ms INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail_json TEXT NOT NULL
  ) STRICT;

  -- signed_json is the delivery as it stood when it was signed, and null until then.
  CREATE TABLE deliveries (
    name TEXT PRIMARY KEY,
    created_at TEXT NOT NULL,
    created_by TEXT NOT NULL,
    signed_at TEXT,
    terms_json TEXT NOT NULL,
    signed_json TEXT
  ) STRICT;

  -- The evidence of signed deliveries.
  CREATE TABLE delivery_runs (
    delivery TEXT NOT NULL REFERENCES deliveries,
    run_id TEXT NOT NULL REFERENCES runs,
    PRIMARY KEY (run_id, delivery)
  ) STRICT;

  -- These two index the runs, whose own rows are too large to search. Triggers keep them current.
  CREATE TABLE run_summaries (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE REFERENCES runs ON DELETE CASCADE,
    json TEXT NOT NULL
  ) STRICT;

  -- status and reason are null until the run ends, and for a node that was only borrowed.
  CREATE TABLE run_members (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    node TEXT NOT NULL,
    status TEXT,
    reason TEXT,
    PRIMARY KEY (run_id, node)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX run_members_by_node ON run_members (node);

  CREATE TRIGGER index_new_run AFTER INSERT ON runs BEGIN
    INSERT INTO run_summaries (run_id, json) VALUES (new.id, ${SUMMARY('new')});
    INSERT OR IGNORE INTO run_members (run_id, node) SELECT new.id, value FROM json_each(new.spec_json, '$.nodes');
  END;

  CREATE TRIGGER index_changed_run AFTER UPDATE OF run_json ON runs BEGIN
    UPDATE run_summaries SET json = ${SUMMARY('new')} WHERE run_id = new.id;
    REPLACE INTO run_members
      SELECT new.id, value ->> 'name', value ->> 'status', value ->> 'reason' FROM json_each(new.run_json, '$.nodes');
  END;

  INSERT INTO run_summaries (run_id, json) SELECT id, ${SUMMARY('runs')} FROM runs ORDER BY rowid;
  INSERT OR IGNORE INTO run_members (run_id, node) SELECT runs.id, value FROM runs, json_each(spec_json, '$.nodes');
  UPDATE runs SET run_json = run_json;

  -- A run's digest: what reports, deliveries and metrics need of its evidence, worked out once.
  CREATE TABLE digests (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    json TEXT NOT NULL,
    pairs_json TEXT NOT NULL
  ) STRICT;
  CREATE TABLE node_digests (
    run_id TEXT NOT NULL REFERENCES digests ON DELETE CASCADE,
    node TEXT NOT NULL,
    inventory_json TEXT NOT NULL,
    figures_json TEXT NOT NULL,
    PRIMARY KEY (run_id, node)
  ) STRICT;

  -- Runs that must be kept whole: those of signed deliveries, and all since the oldest open one was created.
  CREATE VIEW held_runs AS
    SELECT run_id FROM delivery_runs
    UNION
    SELECT run_id FROM run_summaries
    WHERE json ->> 'startedAt' >= (SELECT min(created_at) FROM deliveries WHERE signed_at IS NULL);
`;
