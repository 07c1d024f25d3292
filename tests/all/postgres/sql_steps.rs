//! `schema_migration` in PostgreSQL, and the way back.

use serde_json::Value;
use upcaster::{Job, Migrator, Mode, PostgresStore, Report, Result, TriggerChoice};

use super::{Database, assert_has, roll_back, trigger};
use crate::sql_steps::{manifest, set_steps, split, sql};

const PEOPLE: &str = "CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL, extra numeric);
                      INSERT INTO t VALUES (1, 'Ann', 1.0), (2, 'Bo', NULL), (3, 'Cy', 1);";

fn run(store: &mut PostgresStore, steps: &[Value], mode: Mode) -> Result<Report> {
    let builder = Migrator::builder().plugin_bytes("people", manifest(steps).into_bytes());
    (builder.cache(None).build()?).run(&mut [Job::new("people", store).from(1)], mode)
}

impl Database {
    /// Requires the step to change nothing, and returns the error.
    #[track_caller]
    fn refuses_step(&self, script: &str, undo_sql: &str) -> String {
        let before = self.everything();
        let result = run(
            &mut self.row_store(),
            &[sql("one", script, undo_sql)],
            Mode::Commit,
        );
        assert_eq!(self.everything(), before);
        result.expect_err(script).to_string()
    }
}

#[test]
fn a_column_is_moved_and_comes_back_without_the_plugin() {
    let db = Database::new("", PEOPLE);
    let check = "verify_sql = ['SELECT id FROM t WHERE first IS NULL']";
    db.configure(&format!(
        "[stores.t]\ndomain = 'people'\npostgres = '{}'\n{check}",
        db.url()
    ));
    set_steps(&db, &split());
    let before = db.everything();
    (db.changes_nothing("migrate --from 1 --dry-run", 0)).says("3 changed, 0 unchanged");
    db.ok("migrate --from 1 --yes");
    assert_eq!(
        db.rows("SELECT * FROM t ORDER BY id"),
        ["1|1.0|Ann", "2|NULL|Bo", "3|1|Cy"]
    );
    assert_eq!(
        db.rows("SELECT id FROM upcaster.sql ORDER BY place"),
        ["add", "drop"]
    );
    std::fs::remove_file(db.path("migrations/people.json")).unwrap();
    db.ok("rollback --yes");
    assert_eq!(db.everything(), before);
    assert_eq!(db.rows("SELECT count(*) FROM upcaster.sql"), ["0"]);

    let unfinished = run(&mut db.row_store(), &split()[..2], Mode::Commit);
    assert_has(
        unfinished.unwrap_err(),
        "no member `name`, and the column stays",
    );
}

#[test]
fn a_script_is_split_as_the_server_would_and_runs_with_the_connections_settings() {
    let db = Database::new("", PEOPLE);
    let script = "\u{feff}-- one; two\r
        ALTER TABLE t ADD \"a;b\" text DEFAULT 'c;''d' /* e; /* f; */ COMMIT; */;;
        DO $x$ BEGIN UPDATE t SET name = name || E'\\';' || $$;$$ WHERE id = 1; END $x$;
        UPDATE t SET name = current_setting('TimeZone') WHERE id = 2;
        DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 'Di');
        SET LOCAL search_path = nowhere; -- the end";
    let (before, mut client) = (db.everything(), db.connect());
    client.batch_execute("SET TimeZone = 'Asia/Tokyo'").unwrap();
    let store = &mut PostgresStore::new(&mut client, "t", "name");
    run(
        store,
        &[sql("odd", script, "ALTER TABLE t DROP \"a;b\"")],
        Mode::Commit,
    )
    .unwrap();
    let after = ["Ann';;|c;'d", "Asia/Tokyo|c;'d", "Di|c;'d"];
    assert_eq!(db.rows("SELECT name, \"a;b\" FROM t ORDER BY id"), after);
    roll_back(store, false).unwrap();
    assert_eq!(db.everything(), before);
}

#[test]
fn constraints_are_deferred_as_they_were_declared_and_a_function_may_have_a_body() {
    let db = Database::new("", PEOPLE);
    db.sql("CREATE TABLE child (t int REFERENCES t INITIALLY DEFERRED)");
    let mut script = "INSERT INTO child VALUES (4); INSERT INTO t VALUES (4, 'Di');".to_owned();
    if db.rows("SELECT current_setting('server_version_num')::int >= 140000") == ["t"] {
        script +=
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END;
                   SELECT f()";
    }
    let (before, store) = (db.everything(), &mut db.row_store());
    run(
        store,
        &[sql("one", &script, "DELETE FROM child")],
        Mode::Commit,
    )
    .unwrap();
    assert_eq!(
        db.rows("SELECT name FROM t JOIN child ON child.t = id"),
        ["Di"]
    );
    roll_back(store, false).unwrap();
    assert_eq!(db.everything(), before);
}

#[test]
fn each_pass_over_a_large_table_sees_what_came_before_it() {
    let fill = "INSERT INTO t SELECT n, n FROM generate_series(4, 7000) n";
    let db = Database::new("", &format!("{PEOPLE} {fill}"));
    let steps = [sql("mark", "UPDATE t SET name = name || '!'", "SELECT 1")];
    run(
        &mut db.row_store(),
        &[&steps[..], &split()].concat(),
        Mode::NoRollback,
    )
    .unwrap();
    assert_eq!(
        db.rows("SELECT count(*) FROM t WHERE first LIKE '%!'"),
        ["7000"]
    );
}

#[test]
fn sql_cannot_leave_the_transaction_or_the_database() {
    let db = Database::new("", PEOPLE);
    for (script, cause) in [
        ("DELETE FROM t; COMMIT", "cannot have `COMMIT`"),
        ("SET search_path = x", "cannot have `SET`"),
        ("SET LOCAL ROLE postgres", "cannot have `SET LOCAL ROLE`"),
        ("COPY t TO STDOUT", "cannot have `COPY`"),
        (
            "create or replace temp view v as select 1",
            "cannot have `CREATE TEMP`",
        ),
        ("DELETE FROM \"upcaster\" . history", "upcaster's own"),
        (
            "DELETE FROM t; DO $$ BEGIN COMMIT; END $$",
            "invalid transaction termination",
        ),
        (
            "DELETE FROM t; ALTER TABLE t DROP absent",
            r#"failed at "ALTER TABLE t DROP absent": column"#,
        ),
        ("ALTER TABLE t RENAME TO u", "removes or renames"),
    ] {
        assert_has(db.refuses_step(script, "SELECT 1"), cause);
    }
}

#[test]
fn a_way_back_is_never_promised_falsely() {
    let db = Database::new("", PEOPLE);
    db.sql(
        "CREATE INDEX by_extra ON t (extra);
         CREATE TABLE child (t int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)",
    );
    let rebuild = "CREATE TABLE u AS TABLE t; DROP TABLE t CASCADE; ALTER TABLE u RENAME TO t;
                   ALTER TABLE t ADD CONSTRAINT t_pkey PRIMARY KEY (id)";
    for (script, undo_sql, cause) in [
        ("ALTER TABLE t ADD x int", "", "has no `undo_sql`"),
        (
            "ALTER TABLE t ADD x int",
            "SELECT 1",
            "the new column `x` would stay",
        ),
        (
            "ALTER TABLE t DROP name",
            "ALTER TABLE t ADD name varchar",
            "its type `text` back",
        ),
        (
            "ALTER TABLE t DROP extra",
            "ALTER TABLE t ADD extra numeric",
            "the index `by_extra` would not",
        ),
        (
            "DELETE FROM t",
            "SELECT 1",
            "`public.child` would not be as it was",
        ),
        (
            "TRUNCATE child",
            "SELECT 1",
            "`public.child` would not be as it was",
        ),
        (
            "SELECT 1",
            "DELETE FROM child",
            "`public.child` would not be as it was",
        ),
        (rebuild, "SELECT 1", "loses the index `by_extra`"),
    ] {
        assert_has(db.refuses_step(script, undo_sql), cause);
    }
    let step = sql("for-good", "DELETE FROM t", "");
    run(&mut db.row_store(), &[step], Mode::NoRollback).unwrap();
    assert_eq!(db.rows("TABLE child"), [""; 0]);
}

#[test]
fn later_writes_to_a_table_that_undo_sql_changes_are_not_lost() {
    let db = Database::new("", PEOPLE);
    db.sql("CREATE TABLE counter (n int); INSERT INTO counter VALUES (0)");
    let (before, store) = (db.everything(), &mut db.row_store());
    let step = sql(
        "tags",
        "CREATE TABLE tags (name text); UPDATE counter SET n = n + 1",
        "DROP TABLE tags; UPDATE counter SET n = n - 1",
    );
    run(store, &[step], Mode::Commit).unwrap();
    assert_eq!(db.rows("TABLE counter"), ["1"]);
    db.sql("INSERT INTO tags VALUES ('precious')");
    assert_has(roll_back(store, false).unwrap_err(), "public.tags");
    let saved = roll_back(store, true).unwrap().saved.unwrap();
    assert_has(std::fs::read_to_string(&saved).unwrap(), "precious");
    std::fs::remove_file(saved).unwrap();
    assert_eq!(db.everything(), before);
}

#[test]
fn the_tables_triggers_need_deciding() {
    let db = Database::new("", &format!("{PEOPLE} CREATE TABLE log (id int)"));
    db.sql(&trigger(
        "touch",
        "BEFORE UPDATE",
        "new.extra = 9; RETURN new",
    ));
    db.sql(&trigger(
        "audit",
        "AFTER UPDATE",
        "INSERT INTO log VALUES (new.id); RETURN NULL",
    ));
    let script = "UPDATE t SET name = 'Al' WHERE id = 1";
    assert_has(
        db.refuses_step(script, "SELECT 1"),
        "2 triggers: audit, touch",
    );
    let store = db.row_store().trigger("touch", TriggerChoice::Skip);
    let store = &mut store.trigger("audit", TriggerChoice::Fire);
    let script = format!("{script}; ALTER TRIGGER touch ON t RENAME TO stamp");
    let undo_sql = "ALTER TRIGGER stamp ON t RENAME TO touch";
    run(store, &[sql("one", &script, undo_sql)], Mode::Commit).unwrap();
    assert_eq!(db.rows("SELECT * FROM t JOIN log USING (id)"), ["1|Al|1.0"]);
    assert_eq!(db.rows("SELECT DISTINCT tgenabled FROM pg_trigger"), ["O"]);
}

#[test]
fn a_step_runs_once_for_each_database_by_its_checksum() {
    let db = Database::new("", PEOPLE);
    db.sql("CREATE TABLE u (id int PRIMARY KEY); CREATE TABLE v (id int PRIMARY KEY)");
    let step = [sql("lookup", "CREATE TABLE lookup ()", "DROP TABLE lookup")];
    let first = &mut db.row_store();
    let (second, third) = (&mut first.sibling_rows("u"), &mut first.sibling_rows("v"));
    run(first, &step, Mode::Commit).unwrap();
    run(second, &step, Mode::Commit).unwrap();
    let other = [sql("lookup", "CREATE TABLE other ()", "DROP TABLE other")];
    assert_has(
        run(third, &other, Mode::Commit).unwrap_err(),
        "with other SQL",
    );
    assert_has(
        roll_back(first, false).unwrap_err(),
        "roll that store back first",
    );
    roll_back(second, false).unwrap();
    roll_back(first, false).unwrap();
    assert_eq!(db.rows("SELECT to_regclass('lookup')"), ["NULL"]);
}
