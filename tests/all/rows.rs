//! Whole rows as records.

use serde_json::{Value, json};

use crate::support::{Ran, Site, TO_2};

const ROWS: &str = "[stores.t]\ndomain = 'probe'\nsqlite = 'data.db'\n";

fn table(settings: &str, statements: &str) -> Site {
    let site = Site::new("probe", &format!("{ROWS}{settings}"));
    site.sql(statements);
    site
}

/// Every value of `t` as a literal, which shows its storage class.
pub fn exactly(site: &Site) -> Vec<String> {
    let columns = site.rows("SELECT name FROM pragma_table_info('t') ORDER BY name");
    let show = |name| format!("'{name}', typeof([{name}]), quote([{name}]), hex([{name}])");
    let columns: Vec<_> = columns.iter().map(show).collect();
    site.rows(&format!("SELECT {} FROM t", columns.join(", ")))
}

/// A row whose column `x` has this type and value, and to which the step gives these members.
fn becoming(declared: &str, value: &str, members: &str) -> Site {
    let result = format!(r#"{{"id":1,"do":null,"text":null,{members}}}"#);
    table(
        "",
        &format!(
            r#"CREATE TABLE t (id INTEGER PRIMARY KEY, "do", text, x {declared});
               INSERT INTO t VALUES (1, 'text', '{result}', {value})"#
        ),
    )
}

#[track_caller]
fn fails(site: &Site, arguments: &str) -> Ran {
    let before = exactly(site);
    let ran = site.run(arguments).exits(1);
    assert_eq!(exactly(site), before);
    ran
}

#[test]
fn the_declared_type_decides_what_a_step_sees() {
    for (declared, value, seen) in [
        ("INTEGER", "-9223372036854775808", "-9223372036854775808"),
        ("REAL", "0.1 + 0.2", "0.30000000000000004"),
        ("REAL", "3", "3.0"),
        ("REAL", "-9e999", r#"{"real":"-inf"}"#),
        ("TEXT", r#"'{"a":1}'"#, r#""{\"a\":1}""#),
        ("TEXT", "CAST(x'e9' AS TEXT)", r#"{"text_hex":"e9"}"#),
        ("TEXT", "x'6869'", r#"{"blob_hex":"6869"}"#),
        ("JSON", r#"' {"a": 1.50}' || char(10)"#, r#"{"a": 1.50}"#),
        ("json", r#"'"hi"'"#, r#""hi""#),
        ("BLOB", "x'6869'", r#""aGk=""#),
        ("BLOB", "'hi'", r#"{"text_hex":"6869"}"#),
        ("BOOLEAN", "1", "true"),
        ("BOOLEAN", "2", "2"),
        (
            "DATETIME",
            "'2011-03-04 05:06:07'",
            r#""2011-03-04 05:06:07""#,
        ),
        ("", "NULL", "null"),
    ] {
        let site = becoming(declared, value, r#""x":null"#);
        let report = site.ok("migrate --from 1 --to 2 --dry-run --json").json();
        let old = report["stores"][0]["samples"][0]["old"].as_str().unwrap();
        assert!(
            old.ends_with(&format!(r#","x":{seen}}}"#)),
            "{declared}: {old}"
        );

        let before = exactly(&site);
        site.ok(TO_2);
        assert_eq!(site.rows("SELECT x FROM t"), ["NULL"]);
        site.ok("rollback --yes");
        assert_eq!(exactly(&site), before);
    }
}

#[test]
fn results_are_stored_by_the_declared_type() {
    for (declared, was, result, stored) in [
        (
            "INTEGER",
            "0",
            "9007199254740993",
            "integer|9007199254740993",
        ),
        ("INTEGER", "0", "2.0", "integer|2"),
        ("REAL", "0", "2", "real|2.0"),
        ("REAL", "0", "0.10000000000000001", "real|0.1"),
        ("REAL", "0", "100000000000000000000", "real|1e20"),
        ("REAL", "0", r#"{"real":"inf"}"#, "real|inf"),
        ("", "1", "1.0", "real|1.0"),
        ("", "x'6869'", r#""hi""#, "text|hi"),
        ("", "'hi'", r#"{"blob_hex":"6869"}"#, "blob|hi"),
        ("BLOB", "'hi'", r#""aGk=""#, "blob|hi"),
        ("TEXT", "''", r#""007""#, "text|007"),
        ("BOOL", "1", "false", "integer|0"),
        ("JSON", "'null'", r#"[1.50, "a"]"#, r#"text|[1.50, "a"]"#),
        ("JSON", "' [] '", r#""7""#, r#"text|"7""#),
        ("JSON", "'[]'", "7", "integer|7"),
        ("JSON", "'null'", "null", "text|null"),
    ] {
        let site = becoming(declared, was, &format!(r#""x":{result}"#));
        let before = exactly(&site);
        site.ok(TO_2);
        assert_eq!(site.rows("SELECT typeof(x), x FROM t"), [stored]);
        site.ok("rollback --yes");
        assert_eq!(exactly(&site), before);
    }
}

#[test]
fn a_result_that_the_row_cannot_hold_exactly_fails() {
    for (declared, members, cause) in [
        ("INTEGER", r#""x":"007""#, "would store '007' as 7"),
        ("TEXT", r#""x":7"#, "would store 7 as '7'"),
        (
            "REAL",
            r#""x":9007199254740993"#,
            "would store 9007199254740993 as",
        ),
        ("INTEGER", r#""x":9223372036854775809"#, "64 bits"),
        ("REAL", r#""x":0.123456789012345678901"#, "64 bits"),
        ("REAL", r#""x":1e999"#, "64 bits"),
        ("REAL", r#""x":1e-999"#, "64 bits"),
        ("INTEGER", r#""x":true"#, "write 1 or 0"),
        ("TEXT", r#""x":{"a":1}"#, "declare the column as JSON"),
        ("TEXT", r#""x":["inf"]"#, "declare the column as JSON"),
        ("BLOB", r#""x":"a b""#, "base64"),
        ("NOT NULL", r#""x":null"#, "NOT NULL constraint failed"),
        ("", r#""x":1,"x":2"#, "the member `x` twice"),
        ("", r#""x":1,"texd":2"#, "did you mean `text`?"),
        ("", r#""x":"#, "the result is no row"),
    ] {
        fails(&becoming(declared, "0", members), TO_2).says(cause);
    }
}

#[test]
fn keys_generated_columns_and_missing_members_are_guarded() {
    let with_result = |result: &str| {
        table(
            "",
            &format!(
                r#"CREATE TABLE t (id INTEGER PRIMARY KEY, "do", text, n, twice AS (n * 2), spare);
                   INSERT INTO t VALUES (1, 'text', '{{"do":null,"text":null,{result}}}', 4, NULL)"#
            ),
        )
    };
    fails(&with_result(r#""id":2,"n":4"#), TO_2).says("cannot change its primary key");
    fails(&with_result(r#""n":4,"twice":9"#), TO_2).says("`twice`, which is generated");
    fails(&with_result(r#""id":1"#), TO_2).says("no member `n`, and the column stays");
    for result in [r#""n":5,"twice":8,"id":1.0"#, r#""n":5"#] {
        let site = with_result(result);
        site.ok(TO_2);
        assert_eq!(site.rows("SELECT id, n, twice FROM t"), ["1|5|10"]);
        site.ok("rollback --yes");
        assert_eq!(site.rows("SELECT id, n, twice FROM t"), ["1|4|8"]);
    }
}

#[test]
fn a_json_column_that_holds_something_else_fails_its_row() {
    for (value, cause) in [("''", "holds other text"), ("jsonb('[1]')", "with json()")] {
        fails(&becoming("JSON", value, r#""x":1"#), TO_2)
            .says("the column `x` is declared as JSON")
            .says(cause);
    }
}

#[test]
fn only_changed_columns_are_written() {
    let site = table(
        "",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n, cents, doc JSON); CREATE TABLE log (what);
         INSERT INTO t VALUES (1, 1, 0, ' { } '), (2, 2, 3, 'null');
         CREATE TRIGGER priced AFTER UPDATE OF cents, doc ON t BEGIN INSERT INTO log VALUES (new.id); END",
    );
    site.refuses("migrate --from 2 --yes", 3).says("priced");
    site.configure(&format!("{ROWS}triggers = {{ priced = 'fire' }}"));
    site.ok("migrate --from 2 --yes");
    assert_eq!(
        site.rows("SELECT * FROM t"),
        ["1|2|0| { } ", "2|3|300|null"]
    );
    assert_eq!(site.rows("SELECT * FROM log"), ["2"]);
}

#[test]
fn a_trigger_may_not_write_the_row() {
    let site = table(
        "triggers = { touch = 'fire' }",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n, touched); INSERT INTO t VALUES (1, 1, 'then');
         CREATE TRIGGER touch AFTER UPDATE OF n ON t BEGIN UPDATE t SET touched = 'now'; END",
    );
    fails(&site, "migrate --from 2 --yes").says("\"skip\" that trigger");
    site.configure(&format!("{ROWS}triggers = {{ touch = 'skip' }}"));
    site.ok("migrate --from 2 --yes");
    assert_eq!(site.rows("SELECT * FROM t"), ["1|2|then"]);
}

#[test]
fn every_kind_of_table_migrates_and_comes_back_with_its_dropped_rows() {
    for (key, options) in [
        ("id INTEGER PRIMARY KEY", ""),
        ("id TEXT PRIMARY KEY", ""),
        ("id TEXT PRIMARY KEY DESC", "WITHOUT ROWID"),
        ("id INT", "STRICT"),
    ] {
        let site = table(
            "",
            &format!(
                r#"CREATE TABLE t ({key}, "do" TEXT, n INT, "é ""x" BLOB) {options};
                   WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000)
                   INSERT INTO t SELECT i, iif(i % 100, 'keep', 'drop'), i, randomblob(3) FROM s"#
            ),
        );
        let before = exactly(&site);
        site.ok("migrate --from 1 --yes")
            .says("2,970 changed, 0 unchanged, 30 dropped");
        assert_eq!(
            site.rows("SELECT count(*), sum(n - id) FROM t"),
            ["2970|2970"]
        );
        site.ok("rollback --yes");
        assert_eq!(exactly(&site), before, "{key}");
    }
}

#[test]
fn the_version_may_be_a_column_or_a_field() {
    for settings in [
        "version = { column = 'v' }",
        "version = { field = '/v' }",
        "version = { column = 'v' }\ncommit = 'each'",
    ] {
        let site = table(
            settings,
            "CREATE TABLE t (id INTEGER PRIMARY KEY, v INT, n, twice AS (n * 2));
             INSERT INTO t VALUES (1, 1, 10), (2, 2, 20), (3, 3, 30)",
        );
        let before = exactly(&site);
        site.ok("migrate --yes");
        assert_eq!(site.rows("SELECT v, n FROM t"), ["3|11", "3|21", "3|30"]);
        site.ok("rollback --yes");
        assert_eq!(exactly(&site), before);
    }
}

#[test]
fn a_row_that_fails_under_commit_each_is_left_as_it_was() {
    let site = becoming("INTEGER", "0", r#""x":"007""#);
    site.sql("ALTER TABLE t ADD v DEFAULT 1; INSERT INTO t (id, [do]) VALUES (2, 'keep')");
    site.configure(&format!(
        "{ROWS}version = {{ column = 'v' }}\ncommit = 'each'"
    ));
    site.run("migrate --yes").says("would store '007' as 7");
    assert_eq!(site.rows("SELECT v, x FROM t"), ["1|0", "3|NULL"]);
    // Now there is nothing to write.
    site.sql("UPDATE t SET [do] = 'error'");
    site.run("migrate --yes").says("asked to fail");
}

#[test]
fn an_edit_that_json_would_not_show_is_a_conflict() {
    let site = table(
        "",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n, doc JSON); INSERT INTO t VALUES (1, 1, NULL)",
    );
    site.ok("migrate --from 2 --yes");
    site.sql("UPDATE t SET doc = 'null'");
    site.refuses("rollback --yes", 3).says("1 (edited)");
    let result = site.ok("rollback --yes --force --json").json();
    assert_eq!(site.rows("SELECT * FROM t"), ["1|1|NULL"]);
    let saved = site.read(result[0]["saved"].as_str().unwrap());
    assert_eq!(
        serde_json::from_str::<Value>(&saved).unwrap()["record"],
        json!([["doc", "null"], ["id", 1], ["n", 2]])
    );
}
