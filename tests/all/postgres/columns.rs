//! Records in a column: types, keys, names, constraints and triggers.

use upcaster::{Job, Mode, PostgresStore, TriggerChoice, Versioning};

use super::{DOC, Database, PLAIN, PROBE, assert_has, probe, roll_back, to_2, trigger};
use crate::support::{Site, TO_2};

/// SQL for a record whose result is this text.
fn becoming(result: &str) -> String {
    let order = serde_json::json!({ "do": "text", "text": result });
    format!("$json${order}$json$")
}

#[test]
fn a_project_migrates_and_another_machine_rolls_it_back() {
    let db = Database::new(DOC, PLAIN);
    db.sql(r#"INSERT INTO t VALUES (1, '{"a":1.50}'), (2, NULL), (3, '{"do":"drop"}'), (4, '{"do":"keep"}')"#);
    let (before, untouched) = (db.everything(), "SELECT xmin FROM t WHERE id = 4");
    let written = db.rows(untouched);
    (db.changes_nothing("migrate --from 1 --to 2 --dry-run", 0)).says(r#""b": 1.50"#);
    assert!(!db.has_ledger());
    db.ok(TO_2).says("1 changed, 1 unchanged, 1 dropped");
    assert_eq!(db.docs(), [r#"{"b": 1.50}"#, "NULL", r#"{"do": "keep"}"#]);
    assert_eq!(db.rows(untouched), written);
    assert!(!db.path(".upcaster").exists());

    let elsewhere = Site::empty();
    elsewhere.configure(&format!(
        "[stores.t]\ndomain = 'probe'\npostgres_env = 'GAME'\n{DOC}"
    ));
    elsewhere.run("history").exits(2).says("`GAME` is not set");
    let output = elsewhere
        .command("rollback --yes")
        .env("GAME", db.url())
        .output();
    crate::support::Ran::from(output.unwrap()).exits(0);
    assert_eq!(db.everything(), before);
}

#[test]
fn each_type_of_column_keeps_what_it_can() {
    let db = Database::new("", "");
    for (declared, after) in [
        ("json", r#"{ "z":1e2,"b":"\u00e9" }"#),
        ("text", r#"{ "z":1e2,"b":"\u00e9" }"#),
        ("varchar(40)", r#"{ "z":1e2,"b":"\u00e9" }"#),
        ("jsonb", r#"{"b": "é", "z": 100}"#),
        ("document", r#"{"b": "é", "z": 100}"#),
    ] {
        db.reset(&format!(
            r#"CREATE DOMAIN document AS jsonb; CREATE TABLE t (id int PRIMARY KEY, doc {declared});
               INSERT INTO t VALUES (1, '{{ "z":1e2,"a":"\u00e9" }}')"#
        ));
        db.there_and_back(&mut db.store(), |_| assert_eq!(db.docs(), [after]));
    }
    db.reset(r"CREATE TABLE t (id int PRIMARY KEY, doc bytea); INSERT INTO t VALUES (1, '\x00ff5c'), (2, '')");
    PROBE.adopt("raw", &mut db.store(), 1).unwrap();
    assert_eq!(db.docs(), [r"\x00ff5c21", r"\x21"]);
    roll_back(&mut db.store(), false).unwrap();
    assert_eq!(db.docs(), [r"\x00ff5c", r"\x"]);
}

fn random_json(random: &mut fastrand::Rng, depth: usize) -> String {
    let mut pick = |all: &[&str]| all[random.usize(..all.len())].to_owned();
    let pieces = [
        "",
        "a",
        "Z",
        "é",
        r"\u00e9x",
        r"\n",
        r"\u001f",
        r"\u007f",
        r"\/",
        r#"\""#,
        r"\\",
        r"\ud83d\ude00",
        r"\b\f\r\t",
        "\u{2028}",
    ];
    let string = format!("\"{}{}\"", pick(&pieces), pick(&pieces));
    let number = [
        pick(&["", "-"]),
        pick(&["0", "7", "120", "98765432109876543210"]),
        pick(&["", "", ".0", ".000", ".05", ".250"]),
        pick(&["", "", "e0", "E+1", "e2", "e25", "e-1", "E-07"]),
    ];
    let word = pick(&["true", "false", "null"]);
    let count = random.usize(..5);
    match random.usize(..if depth == 0 { 4 } else { 7 }) {
        0 => string,
        1 | 2 => number.concat(),
        3 => word,
        4 => {
            let items: Vec<_> = (0..count).map(|_| random_json(random, depth - 1)).collect();
            format!("[ {}]", items.join(",\n"))
        }
        _ => {
            let mut names = pieces;
            random.shuffle(&mut names);
            let member = |name| format!("\"{name}\" :{}", random_json(random, depth - 1));
            let members: Vec<_> = names[..count].iter().map(member).collect();
            format!("{{{} }}", members.join(" , "))
        }
    }
}

#[test]
fn jsonb_holds_what_the_server_would_make_of_any_result_and_shows_no_false_conflict() {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |id| format!("({id}, {})", becoming(&random_json(&mut random, 3)));
    let rows = Vec::from_iter((0..1500).map(row)).join(",");
    let db = Database::new("", &format!("{PLAIN}; INSERT INTO t VALUES {rows}"));
    let expected = db.rows("SELECT (doc ->> 'text')::jsonb FROM t ORDER BY id");
    db.there_and_back(&mut db.store(), |_| assert_eq!(db.docs(), expected));
}

#[test]
fn a_small_change_to_a_large_jsonb_leaves_the_rest_as_it_was() {
    let mut random = fastrand::Rng::with_seed(2);
    let row = |id| {
        let (pad, other) = ("x".repeat(200), random_json(&mut random, 3));
        format!(r#"({id}, $json${{"n":{id},"a":{other},"pad":"{pad}","zzzz":{other}}}$json$)"#)
    };
    let rows = Vec::from_iter((0..300).map(row)).join(",");
    let db = Database::new("", &format!("{PLAIN}; INSERT INTO t VALUES {rows}"));
    let before = db.docs();
    let expected = db.rows(
        "SELECT jsonb_set(jsonb_set(doc, '{n}', to_jsonb(id + 1)), '{v}', '3') FROM t ORDER BY id",
    );
    let versioning = Versioning::field("/v").unwrap().missing(2);
    let store = &mut db.store().versioned_by(versioning);
    PROBE.migrate("probe", store).unwrap();
    assert_eq!(db.docs(), expected);
    roll_back(store, false).unwrap();
    assert_eq!(db.docs(), before);
}

#[test]
fn a_database_in_another_encoding_gives_steps_utf8_and_shows_no_false_conflict() {
    let db = Database::in_encoding("LATIN1", "", PLAIN);
    db.sql(r#"INSERT INTO t VALUES (1, '{"é":1,"zz":2,"a":3}')"#);
    db.sql(&trigger("idle", "BEFORE UPDATE", "RETURN new"));
    let store = &mut db.store().trigger("idle", TriggerChoice::Fire);
    db.there_and_back(store, |_| {
        assert_eq!(db.docs(), [r#"{"b": 3, "é": 1, "zz": 2}"#])
    });
    db.sql(&format!("UPDATE t SET doc = {}", becoming(r#""\u20ac""#)));
    assert_has(&db.failures(store)[0], "LATIN1");
}

#[test]
fn every_record_that_the_server_would_refuse_or_alter_is_listed() {
    let db = Database::numbered("", 300);
    db.sql(
        "ALTER TABLE t ADD CHECK (doc -> 'b' <> '77');
         CREATE UNIQUE INDEX ON t ((doc -> 'b'));
         UPDATE t SET doc = '{\"a\": 5}' WHERE id = 299",
    );
    let results = [
        r#"{"x":1,"\u0078":2}"#,
        r#""\u0000""#,
        "{",
        "1e999999",
        r#""\ud800""#,
    ];
    for (id, result) in (100..).zip(results) {
        db.sql(&format!(
            "UPDATE t SET doc = {} WHERE id = {id}",
            becoming(result)
        ));
    }
    let failures = db.failures(&mut db.store());
    let causes = [
        ("77: ", "check constraint"),
        ("100: ", "the member `x` twice"),
        ("101: ", r"\u0000 cannot be converted"),
        ("102: ", "invalid JSON"),
        ("103: ", "too many digits"),
        ("104: ", "jsonb column cannot hold"),
        ("299: ", "unique constraint"),
    ];
    assert_eq!(failures.len(), causes.len(), "{failures:?}");
    for (failure, (key, cause)) in failures.iter().zip(causes) {
        assert!(failure.starts_with(key), "{failure}");
        assert_has(failure, cause);
    }

    for (declared, result, cause) in [
        ("text", "\0", "invalid byte sequence"),
        ("char(40)", "x ", "would store x  as x,"),
        ("json", "nonsense", "invalid input syntax"),
    ] {
        let table = format!("CREATE TABLE t (id int PRIMARY KEY, doc {declared})");
        db.reset(&format!(
            "{table}; INSERT INTO t VALUES (1, {})",
            becoming(result)
        ));
        assert_has(&db.failures(&mut db.store())[0], cause);
    }
}

#[test]
fn keys_of_every_kind_are_told_apart_from_any_connection() {
    let db = Database::new("", "");
    for (columns, values) in [
        (
            "id text PRIMARY KEY",
            "repeat('''a,\\', n / 2) || repeat('é', n % 2)",
        ),
        ("id uuid PRIMARY KEY", "md5(n::text)::uuid"),
        ("id bytea PRIMARY KEY", "int4send(n)"),
        ("id float8 PRIMARY KEY", "1 + n * 2.3e-16"),
        (
            "id timestamptz PRIMARY KEY",
            "'2024-10-27 00:30Z'::timestamptz + n * interval '1 minute'",
        ),
        ("id char(5) NOT NULL UNIQUE", "n"),
        ("id numeric PRIMARY KEY", "round(n / 2.0, 1 + n % 3)"),
        (
            "id int NOT NULL, k int NOT NULL); CREATE UNIQUE INDEX ON t (k DESC, id DESC",
            "n / 3, n % 3",
        ),
        (
            "id int, m moody, PRIMARY KEY (m, id)",
            "n / 2, (enum_range(NULL::mood))[n % 2 + 1]",
        ),
        (
            "id aside.citext, k int, PRIMARY KEY (id, k)",
            "chr(65 + n % 2 * 32 + n / 4), n",
        ),
    ] {
        db.reset(&format!(
            r#"CREATE SCHEMA IF NOT EXISTS aside; CREATE EXTENSION IF NOT EXISTS citext SCHEMA aside;
               CREATE TYPE mood AS ENUM ('up', 'down'); CREATE DOMAIN moody AS mood;
               CREATE TABLE t (doc jsonb, {columns});
               INSERT INTO t SELECT '{{"a":1}}', {values} FROM generate_series(0, 99) n"#
        ));
        let before = db.everything();
        let mut client = db.connect();
        let odd = "SET TimeZone = 'Europe/Paris'; SET DateStyle = 'German'; \
                   SET extra_float_digits = -3; SET bytea_output = 'escape'";
        client.batch_execute(odd).unwrap();
        let report = to_2(&mut PostgresStore::new(&mut client, "t", "doc")).unwrap();
        assert_eq!(report.counts().changed, 100, "{columns}");
        assert_eq!(db.rows("SELECT DISTINCT doc FROM t"), [r#"{"b": 1}"#]);
        roll_back(&mut db.store(), false).unwrap();
        assert_eq!(db.everything(), before, "{columns}");
    }
}

#[test]
fn a_key_that_is_computed_from_the_record_must_stay() {
    let db = Database::new(
        "",
        r#"CREATE TABLE t (doc jsonb, id text PRIMARY KEY
             GENERATED ALWAYS AS (coalesce(doc ->> 'name', doc ->> 'a', 'none')) STORED);
           INSERT INTO t VALUES ('{"a":1,"name":"kept"}'), ('{"a":2}')"#,
    );
    let failures = db.failures(&mut db.store());
    assert_eq!(failures.len(), 1);
    assert_has(&failures[0], "2: a trigger or a generated column");
    db.sql("DELETE FROM t WHERE id = '2'");
    db.there_and_back(&mut db.store(), |ran| assert_eq!(ran.counts().changed, 1));
}

#[test]
fn odd_names_stay_names() {
    let db = Database::new("", "");
    db.sql(
        r#"CREATE SCHEMA "it's.A ""b""; --";
           CREATE TABLE "it's.A ""b""; --"."$$ %I\é" (t int PRIMARY KEY, u int, "c1"" = $1" jsonb);
           INSERT INTO "it's.A ""b""; --"."$$ %I\é" VALUES (1, 1, '{"a":1}'), (2, 2, '{"do":"drop"}');
           CREATE TABLE "Players" (id int PRIMARY KEY, doc text);
           CREATE TABLE players (id int PRIMARY KEY, doc text);
           INSERT INTO "Players" VALUES (1, '{"a":1}')"#,
    );
    for (table, column, changed) in [
        (r#"it's.A "b"; --.$$ %I\é"#, r#"c1" = $1"#, 1),
        (r#""it's.A ""b""; --"."$$ %I\é""#, r#"c1" = $1"#, 1),
        ("Players", "DOC", 1),
        (r#"PUBLIC."Players""#, "doc", 1),
        ("PLAYERS", "doc", 0),
    ] {
        let store = &mut PostgresStore::open(&db.url(), table, column).unwrap();
        db.there_and_back(store, |report| assert_eq!(report.counts().changed, changed));
    }
}

#[test]
fn the_version_may_be_a_field_or_a_column() {
    let db = Database::new("", PLAIN);
    db.sql(r#"INSERT INTO t VALUES (1, '{"v":1,"a":1}'), (2, '{"v":2}')"#);
    let store = &mut db.store().versioned_by(Versioning::field("/v").unwrap());
    db.there_and_back(store, |_| {
        assert_eq!(db.docs(), [r#"{"b": 1, "v": 2}"#, r#"{"v": 2}"#])
    });
    for declared in ["smallint", "text"] {
        db.reset(&format!(
            r#"CREATE TABLE t (id int PRIMARY KEY, doc jsonb, v {declared});
               INSERT INTO t VALUES (1, '{{"z":0,"a":1}}', NULL), (2, '{{"do":"keep"}}', 1), (3, '[]', 2)"#
        ));
        let store = &mut db.store().versioned_by(Versioning::column("v").missing(1));
        let after = [r#"{"b": 1, "z": 0}|2"#, r#"{"do": "keep"}|2"#, "[]|2"];
        db.there_and_back(store, |_| {
            assert_eq!(db.rows("SELECT doc, v FROM t ORDER BY id"), after)
        });
    }
}

#[test]
fn triggers_are_decided_and_come_back_as_they_were_on_every_partition() {
    let db = Database::new(
        DOC,
        "CREATE TABLE t (id int PRIMARY KEY, doc jsonb, edits int DEFAULT 0) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (2);
         CREATE TABLE high (edits int, doc jsonb, id int NOT NULL);
         ALTER TABLE t ATTACH PARTITION high DEFAULT;
         CREATE TABLE log (id int, zone text);
         INSERT INTO t VALUES (1, '{\"a\":1}'), (2, '{\"a\":2}')",
    );
    let note = "INSERT INTO log VALUES (new.id, current_setting('TimeZone')); RETURN NULL";
    db.sql(&trigger(
        "touch",
        "BEFORE UPDATE",
        "new.edits = 1; RETURN new",
    ));
    db.sql(&trigger("search", "AFTER UPDATE", note));
    db.sql(&trigger(
        "other_column",
        "BEFORE UPDATE OF edits",
        "RAISE 'no'",
    ));
    db.sql(&trigger("other_event", "BEFORE INSERT", "RAISE 'no'"));
    db.sql("ALTER TABLE high ENABLE ALWAYS TRIGGER touch");
    db.sql(&format!(
        "ALTER DATABASE {} SET TimeZone = 'Asia/Tokyo'",
        db.name
    ));
    (db.changes_nothing(TO_2, 3)).says(r#"triggers = { "search" = "fire", "touch" = "fire" }"#);

    let states = "SELECT tgrelid, tgname, tgenabled FROM pg_trigger ORDER BY 1, 2";
    let before = db.rows(states);
    db.set(&format!(
        "{DOC}triggers = {{ touch = 'skip', search = 'fire' }}"
    ));
    db.ok(TO_2).says("`touch` is skipped");
    assert_eq!(
        db.rows("SELECT doc, edits FROM t ORDER BY id"),
        [r#"{"b": 1}|0"#, r#"{"b": 2}|0"#]
    );
    assert_eq!(
        db.rows("SELECT * FROM log"),
        ["1|Asia/Tokyo", "2|Asia/Tokyo"]
    );
    assert_eq!(db.rows(states), before);
}

#[test]
fn a_trigger_cannot_undermine_the_run() {
    let db = Database::new("", "");
    for (when, action, cause) in [
        ("BEFORE", "RETURN NULL", "swallowed the change"),
        ("BEFORE", "new.id = 9", "give its row another key"),
        ("BEFORE", "new.doc = '[]'", r#"would store {"b": 2} as []"#),
        (
            "BEFORE",
            "RAISE 'not today' USING ERRCODE = 'ZZ001'",
            "refused it: not today",
        ),
        (
            "AFTER",
            "DELETE FROM t WHERE id = 1",
            "would write records of this table",
        ),
    ] {
        db.reset(PLAIN);
        db.sql("INSERT INTO t SELECT n, jsonb_build_object('a', n) FROM generate_series(1, 3) n");
        let body = format!("IF new.id = 2 THEN {action}; END IF; RETURN new");
        db.sql(&trigger("sly", &format!("{when} UPDATE"), &body));
        let failures = db.failures(&mut db.store().trigger("sly", TriggerChoice::Fire));
        assert!(
            matches!(&failures[..], [only] if only.starts_with("2: ")),
            "{failures:?}"
        );
        assert_has(&failures[0], cause);
    }
}

#[test]
fn a_drop_that_would_set_off_a_foreign_key_action_fails() {
    let db = Database::new("", "");
    let drops = r#"INSERT INTO t SELECT n, '{"do":"drop"}' FROM generate_series(1, 3) n"#;
    for (action, cause) in [
        ("CASCADE", "would change rows of `child`"),
        ("SET NULL", "would change rows of `child`"),
        ("NO ACTION", "violates foreign key"),
    ] {
        db.reset(&format!(
            "{PLAIN}; {drops}; CREATE TABLE child (t int REFERENCES t ON DELETE {action});
             INSERT INTO child VALUES (2)"
        ));
        let failures = db.failures(&mut db.store());
        assert!(
            matches!(&failures[..], [only] if only.starts_with("2: ")),
            "{failures:?}"
        );
        assert_has(&failures[0], cause);
    }
    db.reset(&format!(
        "{PLAIN}; {drops}; CREATE TABLE child (t int REFERENCES t INITIALLY DEFERRED);
         INSERT INTO child VALUES (2)"
    ));
    let dry_run = PROBE.run(
        &mut [Job::new("probe", &mut db.store()).from(1)],
        Mode::DryRun,
    );
    assert_has(dry_run.unwrap_err(), "would break a deferred constraint");

    let tree = "ALTER TABLE t ADD parent int REFERENCES t ON DELETE CASCADE";
    db.reset(&format!(
        "{PLAIN}; {drops}; {tree}; UPDATE t SET parent = 2 WHERE id = 3"
    ));
    assert_has(&db.failures(&mut db.store())[0], "2: a foreign key action");
    db.sql("UPDATE t SET parent = nullif(id + 1, 4)");
    db.there_and_back(&mut db.store(), |report| {
        assert_eq!(report.counts().dropped, 3)
    });
}

#[test]
fn verify_sql_sees_the_migrated_rows_and_can_stop_the_commit() {
    let db = Database::numbered("", 3);
    let before = db.everything();
    for (query, cause) in [
        (
            "SELECT id, doc FROM t WHERE doc -> 'b' = '2';",
            r#"returned: 2, {"b": 2}"#,
        ),
        (
            "SELECT nothing FROM t",
            r#"is wrong: column "nothing" does not exist"#,
        ),
        ("DELETE FROM t RETURNING id", "a query that changes nothing"),
        ("COMMIT", "a query that changes nothing"),
        ("SELECT 1; COMMIT", "multiple commands"),
    ] {
        assert_has(to_2(&mut db.store().verify_sql(query)).unwrap_err(), cause);
        assert_eq!(db.everything(), before);
    }
    to_2(
        &mut db
            .store()
            .verify_sql("SELECT id FROM t WHERE doc ? 'a' -- none"),
    )
    .unwrap();
}

#[test]
fn tables_of_one_database_commit_together_however_it_is_spelled() {
    let db = Database::numbered("", 2);
    db.sql(r#"CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u VALUES (1, '{"do":"error"}')"#);
    let second = |table: &str| {
        let url = db.url().replace("postgres://", "postgresql://");
        db.set(&format!(
            "{DOC}[stores.u]\ndomain = 'probe'\npostgres = '{url}'\ntable = '{table}'\n{DOC}"
        ));
    };
    second("public.t");
    db.run("plan").exits(2).says("in the same place");
    second("u");
    let ran = db.changes_nothing(&format!("{TO_2} --json"), 1);
    std::fs::remove_file(
        ran.json()["error"]["details"]["stores"][1]["report_file"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    db.sql(r#"UPDATE u SET doc = '{"a":1}'"#);
    let before = db.everything();
    db.ok(TO_2);
    assert_eq!(
        db.rows("SELECT count(DISTINCT xmin::text), count(*) FROM upcaster.stamps"),
        ["1|2"]
    );
    db.ok("rollback --yes");
    assert_eq!(db.everything(), before);
}

#[test]
fn later_writes_are_saved_in_the_database_until_it_is_pruned() {
    let db = Database::numbered(&format!("{DOC}keep = 1"), 3);
    db.ok(TO_2);
    db.sql(r#"UPDATE t SET doc = '{"n":1}' WHERE id = 1"#);
    db.ok("migrate --yes");
    let table = db
        .rows("SELECT tablename FROM pg_tables WHERE tablename LIKE 'originals%'")
        .remove(0);
    let files = format!(
        "SELECT DISTINCT regexp_replace(name, '-\\w+', '') FROM upcaster.{table} ORDER BY 1"
    );
    assert_eq!(db.rows(&files), ["2.originals"]);

    db.sql(r#"UPDATE t SET doc = '"later"' WHERE id = 1; INSERT INTO t VALUES (9, '"added"')"#);
    db.changes_nothing("rollback --yes", 3)
        .says("2 records changed after the run");
    let ran = db
        .ok("rollback --yes --force")
        .says(&format!("saved in the table upcaster.{table}"));
    let copy = ran
        .stdout
        .split("with a copy in ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let saved = db.rows(&format!(
        "SELECT convert_from(data, 'UTF8') FROM upcaster.{table}"
    ));
    assert_eq!(saved, [std::fs::read_to_string(copy).unwrap()]);
    assert!(saved[0].contains("later") && saved[0].contains("added"));
    std::fs::remove_file(copy).unwrap();
    db.ok("prune --yes");
    assert_eq!(db.rows(&files), [""; 0]);
}

#[test]
fn large_records_come_a_few_at_a_time_and_oversized_ones_are_named() {
    let db = Database::new(
        "",
        "CREATE TABLE t (id int PRIMARY KEY, doc text);
         INSERT INTO t SELECT n, repeat(md5(n::text), CASE WHEN n BETWEEN 20 AND 29 THEN 20000 ELSE 1 END)
         FROM generate_series(1, 40) n",
    );
    let limits = upcaster::Limits {
        record_bytes: 1000,
        ..Default::default()
    };
    let error = probe()
        .limits(limits)
        .build()
        .unwrap()
        .adopt("raw", &mut db.store(), 1);
    assert_has(error.unwrap_err(), "10 records failed; the first is 20");
    assert_eq!(
        PROBE
            .adopt("raw", &mut db.store(), 1)
            .unwrap()
            .counts()
            .changed,
        40
    );
    assert_eq!(
        db.rows("SELECT count(*) FROM t WHERE doc LIKE '%!' AND doc NOT LIKE '%!!'"),
        ["40"]
    );
}
