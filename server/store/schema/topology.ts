const FAULTS_IN = (outcome: string) => `
    SELECT ${outcome}.node, ${outcome}.json ->> 'atMs', value ->> 'code', coalesce(value ->> 'serial', '')`;

export const TOPOLOGY_SCHEMA = `
  CREATE TABLE topology (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL) STRICT;

  -- Every failure there has been. It outlives the outcome, which a repair clears, and the run, which retention removes.
  CREATE TABLE faults (
    node TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    code TEXT NOT NULL,
    serial TEXT NOT NULL,
    PRIMARY KEY (node, at_ms, code, serial)
  ) STRICT, WITHOUT ROWID;
  INSERT OR IGNORE INTO faults ${FAULTS_IN('outcomes')}
    FROM outcomes, json_each(outcomes.json, '$.findings') WHERE value ->> 'severity' = 'fail';
  CREATE TRIGGER note_faults AFTER INSERT ON outcomes WHEN instr(NEW.json, '"severity":"fail"') BEGIN
    INSERT OR IGNORE INTO faults ${FAULTS_IN('NEW')}
      FROM json_each(NEW.json, '$.findings') WHERE value ->> 'severity' = 'fail';
  END;
`;
