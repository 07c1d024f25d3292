//! `schema_migration` in SQLite, and the way back.

use serde_json::{Value, json};

use crate::rows::exactly;
use crate::support::{Ran, Site};

const STORE: &str = "[stores.t]\ndomain = 'people'\nsqlite = 'data.db'\n";
const MIGRATE: &str = "migrate --from 1 --yes";
const FOR_GOOD: &str = "migrate --from 1 --yes --no-rollback";
const PEOPLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT NOT NULL, extra);
                      INSERT INTO t VALUES (1, 'Ann', 1.0), (2, 'Bo', x'31'), (3, 'Cy', '1');";

pub fn sql(id: &str, sql: &str, undo_sql: &str) -> Value {
    let mut parameters = json!({ "id": id, "sql": sql, "idempotency_check": "checksum" });
    if !undo_sql.is_empty() {
        parameters["undo_sql"] = undo_sql.into();
    }
    json!({ "type": "schema_migration", "parameters": parameters })
}

fn patch(operation: Value) -> Value {
    json!({ "type": "json_patch", "parameters": { "patch": [operation] } })
}

pub fn set_steps(site: &Site, steps: &[Value]) {
    site.write("migrations/people.json", manifest(steps));
}

/// Each step leads to the next version from 1 on, unless it says otherwise.
pub fn manifest(steps: &[Value]) -> String {
    let mut steps = steps.to_vec();
    for (step, from) in steps.iter_mut().zip(1..) {
        if step.get("from_version").is_none() {
            (step["from_version"], step["to_version"]) = (from.into(), (from + 1).into());
        }
    }
    json!({ "name": "people", "compatibility": { "migration_steps": steps } }).to_string()
}

fn project(statements: &str, steps: &[Value]) -> Site {
    let site = Site::empty();
    site.configure(STORE);
    site.sql(statements);
    set_steps(&site, steps);
    site
}

fn add_column() -> Value {
    sql(
        "add",
        "ALTER TABLE t ADD first TEXT",
        "ALTER TABLE t DROP first",
    )
}

/// Moves `name` to `first`.
pub fn split() -> [Value; 3] {
    [
        add_column(),
        patch(json!({ "op": "move", "from": "/name", "path": "/first" })),
        sql(
            "drop",
            "ALTER TABLE t DROP name",
            "ALTER TABLE t ADD name TEXT NOT NULL DEFAULT ''",
        ),
    ]
}

/// The schema and the rows of everything that is not upcaster's.
fn everything(site: &Site) -> Vec<String> {
    let theirs = "FROM sqlite_master WHERE name NOT GLOB 'upcaster_*'";
    let tables = site.rows(&format!(
        "SELECT name {theirs} AND type = 'table' ORDER BY name"
    ));
    let rows = (tables.iter()).flat_map(|table| site.rows(&format!("SELECT * FROM {table}")));
    (rows.chain(site.rows(&format!("SELECT sql {theirs} ORDER BY name")))).collect()
}

#[track_caller]
fn changes_nothing(site: &Site, arguments: &str, status: i32) -> Ran {
    let before = everything(site);
    let ran = site.run(arguments).exits(status);
    assert_eq!(everything(site), before);
    ran
}

#[test]
fn a_column_is_moved_and_comes_back_without_the_plugin() {
    let site = project(PEOPLE, &split());
    site.configure(&format!(
        "{STORE}verify_sql = ['SELECT id FROM t WHERE first IS NULL']"
    ));
    let before = exactly(&site);
    site.refuses("migrate --from 1 --dry-run", 0)
        .says("3 changed, 0 unchanged");
    for _ in 0..2 {
        site.ok(MIGRATE).says("3 changed, 0 unchanged");
        assert_eq!(
            site.rows("SELECT * FROM t"),
            ["1|1.0|Ann", "2|1|Bo", "3|1|Cy"]
        );
        assert_eq!(site.rows("SELECT id FROM upcaster_sql"), ["add", "drop"]);

        std::fs::remove_file(site.path("migrations/people.json")).unwrap();
        site.ok("rollback --yes");
        assert_eq!(exactly(&site), before);
        assert_eq!(site.rows("SELECT count(*) FROM upcaster_sql"), ["0"]);
        set_steps(&site, &split());
    }
}

#[test]
fn runs_are_undone_one_after_another() {
    let site = project(PEOPLE, &split());
    let before = exactly(&site);
    site.ok("migrate --from 1 --to 2 --yes");
    let between = exactly(&site);
    changes_nothing(&site, "migrate --to 3 --yes", 1).says("no member `name`");
    site.ok("migrate --yes");
    for expected in [between, before] {
        site.ok("rollback --yes");
        assert_eq!(exactly(&site), expected);
    }
}

#[test]
fn a_member_that_is_left_out_must_lose_its_column() {
    let site = project(PEOPLE, &split()[..2]);
    changes_nothing(&site, MIGRATE, 1).says("1: the result has no member `name`");
}

#[test]
fn a_store_with_a_column_gets_its_other_columns_and_rows_back() {
    let site = project(
        "CREATE TABLE t (k TEXT PRIMARY KEY, doc, old REAL);
         WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000)
         INSERT INTO t SELECT i, iif(i % 7, '{}', NULL), i / 3.0 FROM s",
        &[
            sql(
                "prune",
                "DELETE FROM t WHERE k % 10 = 0; INSERT INTO t (k) VALUES ('new');
                 UPDATE t SET k = 'one' WHERE k = '1'; ALTER TABLE t DROP old",
                "ALTER TABLE t ADD old REAL",
            ),
            patch(json!({ "op": "add", "path": "/a", "value": 1 })),
        ],
    );
    site.configure(&format!("{STORE}column = 'doc'"));
    let rows = || site.rows("SELECT rowid, k, doc, old FROM t ORDER BY rowid");
    let before = rows();
    site.ok(MIGRATE)
        .says("2,701 changed, 0 unchanged, 299 dropped");
    assert_eq!(
        site.rows("SELECT doc FROM t WHERE k = 'one'"),
        [r#"{"a":1}"#]
    );
    site.ok("rollback --yes");
    assert_eq!(rows(), before);
}

#[test]
fn a_failure_names_the_step_the_statement_and_the_cause() {
    let script = "-- a comment; with a semicolon\nUPDATE t SET name = 'a;b';\n\
                  UPDATE t\n  SET name = NULL; /* never */ DROP TABLE t;";
    let site = project(PEOPLE, &[add_column(), sql("names", script, "")]);
    changes_nothing(&site, FOR_GOOD, 1).says(
        "the SQL step `names` failed at \"UPDATE t SET name = NULL;\": NOT NULL constraint failed",
    );
    let script = "CREATE TRIGGER g AFTER DELETE ON t BEGIN SELECT 1; SELECT ';'; END;;\r\n-- end";
    set_steps(&site, &[sql("names", script, "DROP TRIGGER g")]);
    site.ok(MIGRATE).says("0 changed, 3 unchanged");
}

#[test]
fn sql_cannot_leave_the_transaction_or_the_database() {
    let site = project(PEOPLE, &[]);
    for (statement, cause) in [
        ("COMMIT", "transaction"),
        ("END", "transaction"),
        ("ROLLBACK", "transaction"),
        ("BEGIN", "transaction"),
        ("SAVEPOINT s", "transaction"),
        ("RELEASE s", "transaction"),
        ("VACUUM INTO 'other.db'", "transaction"),
        ("ATTACH 'other.db' AS o", "beyond"),
        ("DETACH o", "beyond"),
        ("SELECT load_extension('./none')", "beyond"),
        ("SELECT * FROM dbstat", "beyond"),
        ("CREATE VIRTUAL TABLE v USING dbstat", "beyond"),
        ("/* */ pragma foreign_keys = OFF", "settings"),
        ("EXPLAIN PRAGMA writable_schema = ON", "settings"),
        ("CREATE TEMP TABLE t (x)", "temporary"),
        ("CREATE TABLE temp.x (x)", "temporary"),
        ("CREATE TEMP VIEW v AS SELECT 1", "temporary"),
        (
            "CREATE TEMP TRIGGER g AFTER UPDATE ON t BEGIN SELECT 1; END",
            "temporary",
        ),
        ("DELETE FROM \"Upcaster_history\"", "upcaster's own"),
        ("ALTER TABLE t RENAME TO upcaster_stamps", "upcaster's own"),
        (
            "CREATE TRIGGER g AFTER UPDATE ON t BEGIN DELETE FROM 'upcaster_sql'; END",
            "upcaster's own",
        ),
        ("DELETE FROM sqlite_master", "may not be modified"),
        ("UPDATE OR ROLLBACK t SET name = NULL", "NOT NULL"),
        ("ALTER TABLE t RENAME TO u", "under the same names"),
    ] {
        set_steps(
            &site,
            &[sql(
                "out",
                &format!("UPDATE t SET extra = 0; {statement}"),
                "",
            )],
        );
        changes_nothing(&site, FOR_GOOD, 1)
            .says("`out`")
            .says(cause);
        assert!(!site.path("other.db").exists());
    }
}

#[test]
fn a_lent_connection_keeps_its_other_databases_and_its_settings() {
    let site = project(PEOPLE, &[]);
    let mut connection = site.database();
    (connection.execute_batch(
        "ATTACH ':memory:' AS own; CREATE TABLE own.secret AS SELECT 1 AS x; CREATE TEMP TABLE near (x)",
    ))
    .unwrap();
    let mut migrate = |statement: &str| {
        set_steps(&site, &[sql("lent", statement, "SELECT 1")]);
        let migrator = upcaster::Migrator::builder()
            .plugins(site.path("migrations"))
            .build()?;
        let mut store = upcaster::SqliteStore::rows(&mut connection, "t");
        let jobs = &mut [upcaster::Job::new("people", &mut store).from(1)];
        let plan = migrator.plan(jobs)?;
        migrator.apply(jobs, &plan, upcaster::Mode::Commit)
    };
    for statement in [
        "UPDATE t SET extra = (SELECT x FROM own.secret)",
        "UPDATE t SET extra = (SELECT count(*) FROM secret)",
        "DELETE FROM secret",
        "DROP TABLE secret",
        "ALTER TABLE secret ADD y",
        "CREATE TABLE own.copy AS SELECT * FROM t",
        "INSERT INTO near VALUES (1)",
    ] {
        let error = migrate(statement).unwrap_err().to_string();
        assert!(error.contains("a step cannot"), "{statement}: {error}");
    }
    migrate("UPDATE t SET extra = 0").unwrap();
    let state = "SELECT foreign_keys, x FROM pragma_foreign_keys, secret";
    assert_eq!(
        connection.query_row(state, [], |row| row.try_into()),
        Ok((1, 1))
    );
}

#[test]
fn a_statement_that_never_ends_can_be_cancelled() {
    let endless =
        "CREATE TABLE big AS WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s)
                   SELECT zeroblob(1000000) FROM s WHERE i < 40";
    let site = project(PEOPLE, &[sql("endless", endless, "")]);
    let before = everything(&site);
    let mut child = site.command(FOR_GOOD).spawn().unwrap();
    // The rows no longer fit the cache, so the statement is under way.
    while site.path("data.db").metadata().unwrap().len() < 1 << 20 {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let pid = rustix::process::Pid::from_child(&child);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    Ran::from(child.wait_with_output().unwrap()).says("cancelled");
    assert_eq!(everything(&site), before);
}

#[test]
fn a_step_runs_once_by_its_checksum() {
    let step = |text| [sql("more", text, "SELECT 1")];
    let site = project(PEOPLE, &step("UPDATE t\nSET name = name || '!'"));
    site.ok(MIGRATE);
    site.ok("stamp t --at 1 --yes");
    set_steps(&site, &step("UPDATE t\nSET name = name || '?'"));
    changes_nothing(&site, MIGRATE, 3)
        .says("`more` has already run on this database, with other SQL");
    set_steps(&site, &step("UPDATE t\r\nSET name = name || '!'\r\n"));
    site.ok(MIGRATE);
    assert_eq!(site.rows("SELECT name FROM t WHERE id = 1"), ["Ann!"]);
}

#[test]
fn a_step_runs_again_after_a_downgrade() {
    let mut down = sql(
        "remove",
        "ALTER TABLE t DROP first",
        "ALTER TABLE t ADD first TEXT",
    );
    (down["from_version"], down["to_version"]) = (2.into(), 1.into());
    let site = project(PEOPLE, &[add_column(), down]);
    let width = || site.rows("SELECT count(*) FROM pragma_table_info('t')");
    for _ in 0..2 {
        site.ok(MIGRATE);
        assert_eq!(width(), ["4"]);
        site.ok("downgrade --to 1 --yes");
        assert_eq!(width(), ["3"]);
    }
}

fn two_stores(steps: &[Value]) -> Site {
    let site = project(&format!("{PEOPLE} {}", PEOPLE.replace(" t ", " u ")), steps);
    site.configure(&format!("{STORE}{}", STORE.replace(".t]", ".u]")));
    site
}

#[test]
fn stores_of_one_domain_share_a_step() {
    let site = two_stores(&[
        sql(
            "add",
            "ALTER TABLE t ADD first; ALTER TABLE u ADD first",
            "ALTER TABLE t DROP first; ALTER TABLE u DROP first",
        ),
        patch(json!({ "op": "copy", "from": "/name", "path": "/first" })),
    ]);
    let before = everything(&site);
    site.ok(MIGRATE);
    assert_eq!(
        site.rows("SELECT t.first, u.first FROM t JOIN u USING (id) WHERE id = 2"),
        ["Bo|Bo"]
    );
    changes_nothing(&site, "rollback t --yes --force", 3).says("roll that store back first");
    site.ok("rollback --yes");
    assert_eq!(everything(&site), before);
}

#[test]
fn a_shared_step_may_not_overtake_the_other_stores_rows() {
    let site = two_stores(&[
        patch(json!({ "op": "copy", "from": "/name", "path": "/extra" })),
        sql(
            "clear",
            "UPDATE t SET name = ''; UPDATE u SET name = ''",
            "",
        ),
    ]);
    changes_nothing(&site, FOR_GOOD, 3).says("give each table a domain of its own");
}

const JARS: &str = "CREATE TABLE jar (owner REFERENCES t ON DELETE CASCADE);
                    INSERT INTO jar VALUES (1), (2);
                    PRAGMA foreign_keys = OFF; INSERT INTO jar VALUES (99);";

fn rebuild(name: &str) -> String {
    format!(
        "CREATE TABLE new (id INTEGER PRIMARY KEY, {name} TEXT, extra);
         INSERT INTO new SELECT * FROM t; DROP TABLE t; ALTER TABLE new RENAME TO t;"
    )
}

#[test]
fn rebuilding_a_parent_keeps_its_children() {
    let site = project(
        &format!("{PEOPLE}{JARS}"),
        &[sql("rebuild", &rebuild("first"), &rebuild("name"))],
    );
    let before = exactly(&site);
    for command in [MIGRATE, "rollback --yes"] {
        site.ok(command);
        assert_eq!(site.rows("SELECT * FROM jar"), ["1", "2", "99"]);
    }
    assert_eq!(exactly(&site), before);

    set_steps(&site, &[sql("delete", "DELETE FROM t WHERE id = 1", "")]);
    changes_nothing(&site, FOR_GOOD, 1)
        .says("1 row of `jar` would refer to a row that is not there");
}

#[test]
fn rows_that_a_rebuild_renumbered_get_their_rowids_back() {
    let rebuild = |from, to| {
        format!(
            "CREATE TABLE new AS SELECT {from} AS {to} FROM t; DROP TABLE t; ALTER TABLE new RENAME TO t"
        )
    };
    let site = project(
        "CREATE TABLE t (a); INSERT INTO t (rowid, a) VALUES (-4, 'x'), (1, 'y'), (70, 'x')",
        &[sql("rebuild", &rebuild("a", "b"), &rebuild("NULL", "a"))],
    );
    site.ok(MIGRATE).says("3 changed, 0 unchanged");
    site.ok("rollback --yes");
    assert_eq!(site.rows("SELECT rowid, a FROM t"), ["-4|x", "1|y", "70|x"]);
}

#[test]
fn a_record_that_fails_takes_the_sql_before_it_back() {
    let test = patch(json!({ "op": "test", "path": "/name", "value": "Ann" }));
    let site = project(PEOPLE, &[add_column(), test, split()[2].clone()]);
    changes_nothing(&site, MIGRATE, 1).says("2 of 3 records failed");
    assert_eq!(snapshots(&site), 0);
}

#[test]
fn rebuilding_a_table_may_not_lose_its_triggers_or_indexes() {
    for (definition, lost) in [
        ("CREATE INDEX ix ON t (extra)", "the index `ix`"),
        (
            "CREATE TRIGGER keep BEFORE DELETE ON t BEGIN SELECT 1; END",
            "the trigger `keep`",
        ),
    ] {
        let site = project(
            &format!("{PEOPLE}{definition}"),
            &[sql("rebuild", &rebuild("first"), "")],
        );
        changes_nothing(&site, FOR_GOOD, 1).says(lost);
        set_steps(
            &site,
            &[sql("rebuild", &(rebuild("first") + definition), "")],
        );
        site.ok(FOR_GOOD);
    }
}

#[test]
fn a_way_back_is_never_promised_falsely() {
    let drop = "ALTER TABLE t DROP name";
    for (forward, back, cause) in [
        (
            drop,
            "ALTER TABLE t ADD name TEXT NOT NULL",
            "the `undo_sql` of `step` failed at",
        ),
        (drop, "SELECT 1", "the column `name` would not come back"),
        (drop, "ALTER TABLE t ADD name INT", "its type `TEXT`"),
        (
            drop,
            "ALTER TABLE t ADD name TEXT CHECK (name <> 'Bo')",
            "cannot restore 2",
        ),
        (drop, "COMMIT", "transaction"),
        (
            "ALTER TABLE t ADD x",
            "SELECT 1",
            "the new column `x` would stay",
        ),
        (
            "DROP TABLE jar",
            "SELECT 1",
            "the table `jar` would not come back",
        ),
        (
            "DROP TABLE jar",
            "CREATE TABLE jar (owner)",
            "`jar` would not be as it was",
        ),
        (
            "UPDATE jar SET owner = 3",
            "SELECT 1",
            "`jar` would not be as it was",
        ),
        (
            "SELECT 1",
            "DELETE FROM jar",
            "`jar` would not be as it was",
        ),
    ] {
        let site = project(&format!("{PEOPLE}{JARS}"), &[sql("step", forward, back)]);
        changes_nothing(&site, "migrate --from 1 --dry-run", 3).says(cause);
        changes_nothing(&site, MIGRATE, 3)
            .says(cause)
            .says("`--no-rollback`");
        site.ok("migrate --from 1 --dry-run --no-rollback");
        site.ok(FOR_GOOD);
    }
}

#[test]
fn the_tables_triggers_need_deciding() {
    let site = project(
        &format!(
            "{PEOPLE} CREATE VIRTUAL TABLE f USING fts5(name, content = t, content_rowid = id);
             INSERT INTO f (f) VALUES ('rebuild');
             CREATE TRIGGER touch AFTER UPDATE OF name ON t BEGIN UPDATE t SET extra = 'now'; END;
             CREATE TRIGGER sync AFTER UPDATE OF name ON t BEGIN
               INSERT INTO f (f, rowid, name) VALUES ('delete', old.id, old.name);
               INSERT INTO f (rowid, name) VALUES (new.id, new.name);
             END"
        ),
        &[sql(
            "rename",
            "UPDATE t SET name = 'Di' WHERE id = 1",
            "SELECT 1",
        )],
    );
    changes_nothing(&site, MIGRATE, 3).says("touch");
    site.configure(&format!(
        "{STORE}triggers = {{ touch = 'skip', sync = 'fire' }}"
    ));
    let found = |name| {
        site.rows(&format!(
            "SELECT extra FROM f('{name}') JOIN t ON id = f.rowid"
        ))
    };
    site.ok(MIGRATE).says("1 changed, 2 unchanged");
    assert_eq!(
        (found("Di"), found("Ann").len()),
        (vec!["1.0".to_owned()], 0)
    );
    site.ok("rollback --yes");
    assert_eq!(
        (found("Ann"), found("Di").len()),
        (vec!["1.0".to_owned()], 0)
    );
}

#[test]
fn sql_may_use_what_sqlite_itself_offers() {
    let forward = "CREATE VIRTUAL TABLE f USING fts5(name); INSERT INTO f SELECT name FROM t;
        CREATE VIRTUAL TABLE r USING rtree(id, a, b); INSERT INTO r VALUES (1, 2, 3);
        ALTER TABLE t ADD n INT NOT NULL DEFAULT 0 CHECK (n >= 0); ALTER TABLE t RENAME name TO first;
        CREATE INDEX ix ON t (lower(first)); CREATE VIEW v AS SELECT datetime('now'), random();
        UPDATE t SET n = (SELECT sum(value) FROM json_each('[1,2]')) + (SELECT count(*) FROM f WHERE f MATCH 'Bo');
        ANALYZE; REINDEX";
    let back = "DROP TABLE f; DROP TABLE r; DROP VIEW v; DROP INDEX ix;
                ALTER TABLE t DROP n; ALTER TABLE t RENAME first TO name";
    let site = project(PEOPLE, &[sql("much", forward, back)]);
    let before = exactly(&site);
    site.ok(MIGRATE);
    assert_eq!(site.rows("SELECT DISTINCT n FROM t"), ["4"]);
    site.ok("rollback --yes");
    assert_eq!(exactly(&site), before);
}

fn saves(site: &Site, arguments: &str) -> String {
    site.read(site.ok(arguments).json()[0]["saved"].as_str().unwrap())
}

#[test]
fn later_writes_refuse_a_rollback_or_are_saved() {
    let site = project(PEOPLE, &split());
    site.ok(MIGRATE);
    site.sql("UPDATE t SET first = 'Al' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 0, 'Di')");
    site.refuses("rollback --yes", 3)
        .says("1 (edited), 4 (added), 2 (deleted)");
    let saved = saves(&site, "rollback --yes --force --json");
    assert_eq!(site.rows("SELECT id, name FROM t"), ["1|Ann", "3|Cy"]);
    for value in [r#"["first","Al"]"#, r#"["first","Di"]"#, r#"["name","Bo"]"#] {
        assert!(saved.contains(value), "{saved}");
    }
}

#[test]
fn a_row_that_the_run_left_alone_keeps_its_later_edit() {
    let site = project(
        PEOPLE,
        &[sql("index", "CREATE INDEX ix ON t (name)", "DROP INDEX ix")],
    );
    site.ok(MIGRATE);
    site.sql("UPDATE t SET name = 'Al' WHERE id = 1");
    site.ok("rollback --yes --force");
    assert_eq!(
        site.rows("SELECT name FROM t ORDER BY id"),
        ["Al", "Bo", "Cy"]
    );
}

#[test]
fn later_writes_to_a_table_that_undo_sql_drops_are_not_lost() {
    let site = project(
        PEOPLE,
        &[sql(
            "tags",
            "CREATE TABLE tags AS SELECT name FROM t",
            "DROP TABLE tags",
        )],
    );
    site.ok(MIGRATE);
    site.sql("INSERT INTO tags VALUES ('later')");
    site.refuses("rollback --yes", 3).says("tags (");
    let saved = saves(&site, "rollback --yes --force --json");
    assert!(saved.contains(r#"[["name","later"]]"#), "{saved}");
    assert_eq!(
        site.rows("SELECT count(*) FROM sqlite_master WHERE name = 'tags'"),
        ["0"]
    );
}

#[test]
fn an_empty_table_is_not_taken_to_have_the_new_columns() {
    let site = project(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)",
        &split(),
    );
    site.refuses("migrate --yes", 3).says("--from");
    site.ok(MIGRATE);
    assert_eq!(
        site.rows("SELECT name FROM pragma_table_info('t')"),
        ["id", "first"]
    );
}

fn snapshots(site: &Site) -> usize {
    let paths = site.all_files("").into_keys();
    paths
        .filter(|path| path.extension() == Some("snapshot".as_ref()))
        .count()
}

#[test]
fn pruning_removes_the_snapshot() {
    let site = project(PEOPLE, &split());
    site.ok(MIGRATE);
    assert_eq!(snapshots(&site), 1);
    site.ok("prune --yes");
    assert_eq!(snapshots(&site), 0);
    changes_nothing(&site, "rollback --yes", 3).says("are gone");
}
