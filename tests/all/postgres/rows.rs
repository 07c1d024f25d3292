//! Whole rows as records.

use upcaster::{Job, Mode, TriggerChoice, Versioning};

use super::{Database, PROBE, assert_has, roll_back, trigger};

const TYPES: &str = "CREATE TYPE pair AS (l int, r text); CREATE TYPE mood AS ENUM ('up', 'down');
                     CREATE DOMAIN short AS varchar(3)";

/// A row whose column `x` has this type and value, and to which the step gives these members.
fn becoming(db: &Database, declared: &str, value: &str, members: &str) {
    let result = format!(r#"{{"id":1,"do":null,"text":null,{members}}}"#);
    db.sql(&format!(
        r#"DROP TABLE IF EXISTS t;
           CREATE TABLE t (id int PRIMARY KEY, "do" text, text text, x {declared});
           INSERT INTO t VALUES (1, 'text', '{result}', {value})"#
    ));
}

#[test]
fn the_type_decides_what_a_step_sees_and_any_value_comes_back() {
    let cases = [
        ("bigint", "-9223372036854775808", "-9223372036854775808"),
        (
            "numeric",
            "1.2345678901234567890123400",
            "1.2345678901234567890123400",
        ),
        ("float8", "0.1::float8 + 0.2::float8", "0.30000000000000004"),
        ("real", "'-Infinity'", r#""-Infinity""#),
        ("bool", "true", "true"),
        ("text", r#"'{"a":1}'"#, r#""{\"a\":1}""#),
        ("char(4)", "'ab'", r#""ab""#),
        ("json", r#"'{"a":1.50}'"#, r#"{"a":1.50}"#),
        ("jsonb", "'null'", "null"),
        ("bytea", "'hi'", r#""aGk=""#),
        (
            "timestamptz",
            "'2024-03-01 12:00:00.5+02'",
            r#""2024-03-01T10:00:00.5+00:00""#,
        ),
        ("date", "'infinity'", r#""infinity""#),
        ("interval", "'36 hours'", r#""36:00:00""#),
        ("int[]", "'[0:1]={1,NULL}'", "[1,null]"),
        ("pair", "(NULL, NULL)", r#"{"l":null,"r":null}"#),
        ("mood", "'up'", r#""up""#),
        ("point", "'(1,2)'", r#""(1,2)""#),
        ("int", "NULL", "null"),
    ];
    let columns = cases
        .iter()
        .zip(0..)
        .map(|((declared, ..), n)| format!("c{n} {declared}"));
    let values = cases.map(|(_, value, _)| value).join(", ");
    let db = Database::new("", TYPES);
    db.sql(&format!(
        r#"CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "do" text, {},
                           twice int GENERATED ALWAYS AS (id * 2) STORED);
           INSERT INTO t VALUES (DEFAULT, 'drop', {values})"#,
        Vec::from_iter(columns).join(", ")
    ));
    let dry_run = PROBE.run(
        &mut [Job::new("probe", &mut db.row_store()).from(1)],
        Mode::DryRun,
    );
    let seen = serde_json::to_value(&dry_run.unwrap().stores[0].samples[0]).unwrap();
    let seen = seen
        .as_object()
        .unwrap()
        .values()
        .filter_map(|text| text.as_str());
    let members = cases
        .iter()
        .zip(0..)
        .map(|((.., seen), n)| format!(r#""c{n}":{seen},"#));
    assert_has(
        String::from_iter(seen),
        &format!(r#"{}"twice":2}}"#, String::from_iter(members)),
    );
    db.there_and_back(&mut db.row_store(), |report| {
        assert_eq!(report.counts().dropped, 1)
    });
}

#[test]
fn results_are_stored_by_the_type() {
    let db = Database::new("", &format!("{TYPES}; SET TimeZone = 'UTC'"));
    for (declared, member, stored) in [
        ("int", "2.0", "2"),
        ("numeric(5, 2)", "1e1", "10.00"),
        ("real", "0.1", "0.1"),
        ("float8", r#""NaN""#, "NaN"),
        ("bool", "false", "f"),
        ("json", "[1,  2]", "[1,  2]"),
        ("jsonb", r#"{"bb":1,"c":1e1}"#, r#"{"c": 10, "bb": 1}"#),
        ("bytea", r#""aGk=""#, r"\x6869"),
        (
            "timestamptz",
            r#""2024-03-01T12:00:00+02:00""#,
            "2024-03-01 10:00:00+00",
        ),
        (
            "timestamp",
            r#""2024-03-01 12:00:00.250""#,
            "2024-03-01 12:00:00.25",
        ),
        ("text[]", r#"[["a,b"],[null]]"#, r#"{{"a,b"},{NULL}}"#),
        ("pair", r#"{"r":"x","l":1}"#, "(1,x)"),
        ("mood", r#""down""#, "down"),
    ] {
        becoming(&db, declared, "NULL", &format!(r#""x":{member}"#));
        db.there_and_back(&mut db.row_store(), |_| {
            assert_eq!(db.rows("SELECT x FROM t"), [stored])
        });
    }
}

#[test]
fn a_result_that_the_row_cannot_hold_exactly_fails() {
    let db = Database::new("", TYPES);
    for (declared, value, members, cause) in [
        ("int", "1", r#""x":2.5"#, "would store 2.5 as 3"),
        ("int", "1", r#""x":"007""#, "write a number"),
        ("smallint", "1", r#""x":99999"#, "out of range"),
        (
            "numeric(5, 2)",
            "1",
            r#""x":0.125"#,
            "would store 0.125 as 0.13",
        ),
        ("real", "1", r#""x":0.123456789"#, "would store"),
        ("text", "''", r#""x":7"#, "write a string"),
        ("short", "''", r#""x":"long""#, "too long"),
        ("varchar(3)", "''", r#""x":"ab    ""#, "would store"),
        (
            "date",
            "now()",
            r#""x":"2024-03-01T12:00:00""#,
            "would store",
        ),
        (
            "timestamp",
            "now()",
            r#""x":"2024-03-01T12:00:00+02:00""#,
            "would store",
        ),
        (
            "timestamptz",
            "now()",
            r#""x":"2024-03-01T12:00:00""#,
            "would store",
        ),
        (
            "pair",
            "NULL",
            r#""x":{"l":1,"r":"","more":2}"#,
            "would store",
        ),
        ("bytea", "''", r#""x":"a""#, "base64"),
        ("int", "1", r#""y":1"#, "no such column"),
        ("int", "1", r#""id":1"#, "twice"),
        (
            "int GENERATED ALWAYS AS (id) STORED",
            "DEFAULT",
            r#""x":5"#,
            "generated",
        ),
    ] {
        becoming(&db, declared, value, members);
        assert_has(&db.failures(&mut db.row_store())[0], cause);
    }
}

#[test]
fn only_changed_columns_are_written_and_any_later_edit_is_a_conflict() {
    let db = Database::new(
        "",
        r#"CREATE TABLE t (id int PRIMARY KEY, v int, n int, cents numeric, raw jsonb);
           CREATE TABLE log (id int);
           INSERT INTO t VALUES (1, 2, 1, 0, 'null'), (2, 2, 0, 3, NULL), (3, 2, 5, 7, '[]')"#,
    );
    let migrate = |store: &mut upcaster::PostgresStore| {
        PROBE.migrate("probe", store).unwrap();
        let after = ["1|3|2|0|null", "2|3|1|300|NULL", "3|3|6|700|[]"];
        assert_eq!(db.rows("SELECT * FROM t ORDER BY id"), after);
    };
    let store = &mut db.row_store().versioned_by(Versioning::column("v"));
    migrate(store);
    db.sql("UPDATE t SET raw = NULL WHERE id = 1");
    assert_has(
        roll_back(store, false).unwrap_err(),
        "1 record changed after the run",
    );
    std::fs::remove_file(roll_back(store, true).unwrap().saved.unwrap()).unwrap();

    db.sql(&trigger(
        "priced",
        "AFTER UPDATE OF cents",
        "INSERT INTO log VALUES (new.id); RETURN NULL",
    ));
    let store = db.row_store().versioned_by(Versioning::column("v"));
    migrate(&mut store.trigger("priced", TriggerChoice::Fire));
    assert_eq!(db.rows("SELECT id FROM log"), ["2", "3"]);
}

#[test]
fn unique_values_that_shift_come_back_and_a_cascade_on_update_fails() {
    let db = Database::new(
        "",
        "CREATE TABLE t (id int PRIMARY KEY, n int UNIQUE);
         INSERT INTO t SELECT id, 10 - id FROM generate_series(1, 6) id;
         CREATE TABLE child (n int REFERENCES t (n) ON UPDATE CASCADE); INSERT INTO child VALUES (4)",
    );
    let (before, store) = (db.everything(), &mut db.row_store());
    let failed = PROBE.adopt("probe", store, 2).unwrap_err();
    assert_has(failed, "1 record failed; the first is 6");
    assert_eq!(db.everything(), before);
    db.sql("DELETE FROM child");
    let before = db.everything();
    assert_eq!(PROBE.adopt("probe", store, 2).unwrap().counts().changed, 6);
    roll_back(store, false).unwrap();
    assert_eq!(db.everything(), before);
}
