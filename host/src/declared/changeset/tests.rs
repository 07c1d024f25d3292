use std::collections::BTreeMap;

use super::changeset;

const SQL: &str = "alter table t add a int;\nupdate t set a = 1 where b < 'x&y';";
const UNDO: &str = "alter table t\n  drop a;";
const SCRIPT: &str = "--liquibase formatted sql

--changeset upcaster:add_a
alter table t add a int;
update t set a = 1 where b < 'x&y';
--rollback alter table t
--rollback   drop a;
";
const POM: &str = "<project><dependencies><dependency><artifactId>flyway-core</artifactId>\
    </dependency></dependencies></project>";

type Project = BTreeMap<String, String>;

fn project(files: &[(&str, &str)]) -> Project {
    (files.iter().map(|&(path, text)| (path.into(), text.into()))).collect()
}

fn run(project: &Project, id: &str, sql: &str) -> Result<Project, String> {
    let paths: Vec<_> = project.keys().map(String::as_str).collect();
    let mut read = |path: &str| Ok(project[path].clone().into_bytes());
    let files = changeset(id, sql, Some(UNDO), &paths, &mut read)?.into_iter();
    Ok((files.map(|(path, text)| (path, String::from_utf8(text).unwrap()))).collect())
}

/// The files written, once it is shown that a second run writes none and other SQL is refused.
#[track_caller]
fn added(files: &[(&str, &str)]) -> Project {
    let mut project = project(files);
    let new = run(&project, "../add a", SQL).unwrap();
    let checked_out = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    project.extend(
        new.iter()
            .map(|(path, text)| (path.clone(), checked_out(text))),
    );
    assert_eq!(run(&project, "../add a", SQL), Ok(Project::new()));
    let error = run(&project, "../add a", "drop table t;").unwrap_err();
    assert!(error.contains("already, with other SQL"), "{error}");
    new
}

#[track_caller]
fn added_paths(files: &[(&str, &str)]) -> Vec<String> {
    added(files).into_keys().collect()
}

#[test]
fn flyway_continues_the_numbering() {
    for (versions, next) in [
        ("9 10", "11"),
        ("001 009", "010"),
        ("1.2 1.10 1.9.5", "1.11"),
        ("1_0_9", "1_0_10"),
        ("99999999999999999999", "100000000000000000000"),
    ] {
        let path = |version| format!("db/migration/V{version}__x.sql");
        let paths: Vec<_> = versions.split(' ').map(path).collect();
        let files: Vec<_> = paths.iter().map(|path| (path.as_str(), "")).collect();
        let expected = format!("db/migration/V{next}__add_a.sql");
        assert_eq!(added(&files), project(&[(&expected, &format!("{SQL}\n"))]));
    }
}

#[test]
fn flyway_counts_code_and_tests_but_not_copies() {
    let files = [
        ("src/main/resources/db/migration/V1__x.sql", ""),
        ("src/test/resources/db/migration/V2__x.sql", ""),
        ("src/main/java/db/migration/V3__X.java", ""),
        ("target/classes/db/migration/V7__x.sql", ""),
        ("build/resources/main/db/migration/V7__x.sql", ""),
    ];
    let expected = "src/main/resources/db/migration/V4__add_a.sql";
    assert_eq!(added_paths(&files), [expected]);
}

#[test]
fn flyway_is_found_through_the_build() {
    let first = "app/src/main/resources/db/migration/V1__add_a.sql";
    let modules = [
        ("pom.xml", POM),
        ("app/pom.xml", POM),
        ("app/src/A.java", ""),
    ];
    assert_eq!(added_paths(&modules), [first]);
    let gradle = ("build.gradle", "api libs.flyway.core");
    let elsewhere = [gradle, ("sql/V1__x.sql", ""), ("sql/U1__x.sql", "")];
    let expected = ["sql/U2__add_a.sql", "sql/V2__add_a.sql"];
    assert_eq!(added_paths(&elsewhere), expected);
}

#[test]
fn a_placeholder_stays_text_or_is_refused() {
    let sql = "insert into t values ('${name}');";
    let new = run(&project(&[("db/migration/V1__x.sql", "")]), "a", sql).unwrap();
    let settings = &new["db/migration/V2__a.sql.conf"];
    assert_eq!(settings, "placeholderReplacement=false\n");

    let liquibase = project(&[("changelog.sql", "--liquibase formatted sql")]);
    for (sql, cause) in [(sql, "for a property"), ("-- Rollback x", "as an order")] {
        assert!(run(&liquibase, "a", sql).unwrap_err().contains(cause));
    }
    let new = run(&liquibase, "a", "do $f$ begin a;\nend $f$;").unwrap();
    assert!(new["changelog.sql"].contains("upcaster:a splitStatements:false\n"));
}

#[test]
fn liquibase_gets_an_include_in_its_own_format() {
    // The new text goes where the `§` is.
    for (master, text, include) in [
        (
            "src/db/main.xml",
            "\u{feff}<databaseChangeLog xmlns='x'>\n\t<include file='db/v/09-x.sql'/> <!-- c -->§\n\
             </databaseChangeLog>\n",
            "\n\t<include file=\"v/10-add_a.sql\" relativeToChangelogFile=\"true\"/>",
        ),
        (
            "src/db/main.yaml",
            "\u{feff}# é\ndatabaseChangeLog:\n- include: {file: 'classpath:/db/v/09-x.sql'}§",
            "\n- include:\n    file: \"v/10-add_a.sql\"\n    relativeToChangelogFile: true\n",
        ),
        (
            "src/db/main.json",
            r#"{"databaseChangeLog":[{"include":{"file":"db/v/09-x.sql"}}§]}"#,
            r#",{"include":{"file":"v/10-add_a.sql","relativeToChangelogFile":true}}"#,
        ),
    ] {
        for line_end in ["\n", "\r\n"] {
            let with = |new| text.replace('§', new).replace('\n', line_end);
            let old = ("src/db/v/09-x.sql", "--liquibase formatted sql");
            let expected = [(master, &*with(include)), ("src/db/v/10-add_a.sql", SCRIPT)];
            assert_eq!(added(&[(master, &with("")), old]), project(&expected));
        }
    }
}

#[test]
fn a_file_for_include_all_sorts_last() {
    let master = "databaseChangeLog:\n  - includeAll:\n      path: db/all\n";
    for (last, next) in [
        ("README.md", "001-add_a.sql"),
        ("v2/db.changelog-1.4.xml", "v2/db.changelog-1.5-add_a.sql"),
        ("9-x.sql", "9-x_001-add_a.sql"),
        ("users.yaml", "users_001-add_a.sql"),
        ("users_001-x.sql", "users_002-add_a.sql"),
    ] {
        let files = [("r/db/a.yml", master), (&format!("r/db/all/{last}"), "")];
        let expected = format!("r/db/all/{next}");
        assert_eq!(added(&files), project(&[(&expected, SCRIPT)]));
    }
    let for_tests_only = format!("{master}      context: test\n");
    let paths = added_paths(&[("r/db/a.yml", &for_tests_only)]);
    assert_eq!(paths, ["r/db/a.yml", "r/db/add_a.sql"]);
}

#[test]
fn a_master_in_sql_is_appended_to() {
    let (header, changeset) = SCRIPT.split_once("\n\n").unwrap();
    let old = format!("{header}\n--changeset me:add_a\nselect 1;");
    let new = format!("{old}\n\n{changeset}");
    let path = "changelog.sql";
    assert_eq!(added(&[(path, &old)]), project(&[(path, &new)]));
}

#[test]
fn an_unclear_project_is_refused() {
    let flyway = ("a/db/migration/V1__x.sql", "");
    let liquibase = ("db/a.yaml", "databaseChangeLog: []");
    let moved = ("application.properties", "spring.flyway.locations=x");
    let cases: [(&[_], _); 7] = [
        (&[("build.gradle", "// api 'flyway-core'")], "neither"),
        (&[flyway, liquibase], "both Flyway"),
        (&[flyway, ("b/db/migration/V1__x.sql", "")], "several"),
        (&[liquibase, ("db/b.yaml", liquibase.1)], "several"),
        (&[("pom.xml", POM), moved], "may move its folder"),
        (&[liquibase], "cannot add an `include`"),
        (&[("db/a.xml", "<databaseChangeLog>")], "db/a.xml: "),
    ];
    for (files, cause) in cases {
        let error = run(&project(files), "a", SQL).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let error = run(&project(&[flyway]), "../", SQL).unwrap_err();
    assert!(error.contains("cannot name a file"), "{error}");
}
